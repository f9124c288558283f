#include "service/drain/http_result.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/http_date.h"
#include "base/text.h"

namespace stockade::drain {
namespace {

DeliveryResult::Kind classify_status(int status) {
  if (status == 400 || status == 422) return DeliveryResult::invalid;
  if (status == 429 || status == 503) return DeliveryResult::unavailable;
  return DeliveryResult::failed;
}

BatchResult classify_transport_error(const net::TransportError& error) {
  DeliveryResult result{
      .kind = DeliveryResult::unavailable, .cause = error.message, .summary = error.message};
  if (error.kind == net::TransportError::unreachable)
    return {.results = {DeliveryResult{}}, .sink_error = std::move(result)};
  if (error.kind == net::TransportError::timed_out) {
    result.kind = DeliveryResult::failed;
    result.error_signature = "timeout";
  }
  return {.results = {std::move(result)}};
}

}  // namespace

BatchResult classify_http_result(const net::FetchResult& response, base::WallTime now) {
  if (!response) return classify_transport_error(response.error());
  if (response->status / 100 == 2) return {.results = {{DeliveryResult::applied}}};
  const std::string summary = fmt::format("the backend answered {}", response->status);
  const std::string excerpt = base::printable(base::trim(std::string_view(response->body).substr(0, 500)));
  return {.results = {{.kind = classify_status(response->status),
                       .cause = excerpt.empty() ? summary : fmt::format("{}: {}", summary, excerpt),
                       .summary = summary,
                       .error_signature = std::to_string(response->status),
                       .retry_after = parse_retry_after(
                           base::find_header(response->headers, "Retry-After").value_or(""), now)}}};
}

base::Duration parse_retry_after(std::string_view value, base::WallTime now) {
  std::chrono::milliseconds delay = std::chrono::seconds(base::parse_number<uint32_t>(value).value_or(0));
  if (const auto date = base::parse_http_date(value)) delay = *date - now;
  return std::clamp<std::chrono::milliseconds>(delay, 0s, 1h);
}

}  // namespace stockade::drain
