#pragma once

#include <string_view>

#include "base/time.h"
#include "net/http_client.h"
#include "service/drain/delivery.h"

namespace stockade::drain {

// What an HTTP sink's response, or the lack of one, means for the one message that the request carried.
BatchResult classify_http_result(const net::FetchResult& response, base::WallTime now);

// The delay that a Retry-After header asks for, up to an hour.
base::Duration parse_retry_after(std::string_view value, base::WallTime now);

}  // namespace stockade::drain
