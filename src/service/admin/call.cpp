#include "service/admin/call.h"

#include "base/url.h"

namespace stockade::service {
namespace {

// No other page may frame, embed or sniff an answer, and the dashboard may load nothing from elsewhere.
constexpr std::string_view protective_headers =
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n";

}  // namespace

std::vector<std::string> AdminCall::parameters(std::string_view name) const {
  std::vector<std::string> values;
  for (std::string_view rest = exchange_.request().query(); !rest.empty();) {
    std::string_view pair = base::take_until(rest, '&');
    if (base::take_until(pair, '=') == name)
      values.push_back(base::percent_decode(pair, base::Plus::is_space).value_or(std::string(pair)));
  }
  return values;
}

std::optional<std::string> AdminCall::parameter(std::string_view name) const {
  std::vector<std::string> values = parameters(name);
  return values.empty() ? std::nullopt : std::optional(std::move(values.front()));
}

void AdminCall::respond_with(std::string_view content_type, std::string_view body, int status) {
  std::string headers(protective_headers);
  base::append_header(headers, "Content-Type", content_type);
  exchange_.respond({.status = status, .headers = headers, .body = body});
}

void AdminCall::refuse(int status, std::string_view message, std::string_view headers) {
  exchange_.respond_error(status, message, std::string(protective_headers).append(headers));
}

}  // namespace stockade::service
