#include "service/drain/aws/credential_endpoint.h"

#include "base/url.h"

namespace stockade::drain {

base::Result<EndpointResponse> fetch_from_endpoint(std::string_view address, net::OutgoingRequest request,
                                                   const net::TlsTrust& trust) {
  const auto url = base::parse_url(address);
  if (!url) return base::fail("has a bad URL: {}", url.error().message);
  auto destination = net::Destination::make({*url}, trust);
  if (!destination) return base::fail("cannot be used: {}", destination.error().message);
  request.timeout = 5s;
  request.target = (url->path.empty() ? "/" : url->path) + (url->query.empty() ? "" : '?' + url->query);
  auto response = net::fetch_blocking(std::move(*destination), std::move(request));
  if (!response) return base::fail("did not answer: {}", response.error().message);
  return EndpointResponse{response->status, std::string(base::trim(response->body))};
}

}  // namespace stockade::drain
