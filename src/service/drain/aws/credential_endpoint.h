#pragma once

#include <string>
#include <string_view>

#include "net/http_client.h"

namespace stockade::drain {

struct EndpointResponse {
  int status = 0;
  std::string body;
};

// Sends `request` to the URL `address`, which supplies its target. It blocks for up to 5 s. An error's
// message continues a sentence whose subject is the endpoint.
base::Result<EndpointResponse> fetch_from_endpoint(std::string_view address, net::OutgoingRequest request,
                                                   const net::TlsTrust& trust = {});

}  // namespace stockade::drain
