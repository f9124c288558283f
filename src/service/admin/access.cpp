#include "service/admin/access.h"

#include "base/digest.h"
#include "base/url.h"
#include "net/address.h"

namespace stockade::service {
namespace {

// The port is not checked, so that a tunnel works.
bool names_loopback(std::string_view host) {
  const auto url = base::parse_url("http://" + std::string(host));
  if (!url || !url->user.empty()) return false;
  const auto ip = net::Ip::parse(url->host);
  return ip ? ip->is_loopback() : base::iequals(url->host, "localhost");
}

bool from_another_page(const base::RequestHead& request) {
  // Browsers vouch for this header, and it survives a proxy that rewrites Host.
  if (const auto site = request.header("Sec-Fetch-Site"); site == "same-origin") return false;
  const auto origin = request.header("Origin");
  if (!origin) return false;
  const size_t scheme_end = origin->find("://");
  return scheme_end == origin->npos ||
         !base::iequals(origin->substr(scheme_end + 3), request.header("Host").value_or(""));
}

bool bears(const base::RequestHead& request, std::string_view token) {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view offered = request.header("Authorization").value_or("");
  return base::istarts_with(offered, scheme) &&
         base::secrets_equal(base::trim(offered.substr(scheme.size())), token);
}

}  // namespace

AdminAccess judge_admin_access(const base::RequestHead& request, std::string_view token) {
  if (from_another_page(request)) return AdminAccess::foreign_origin;
  if (!token.empty()) return bears(request, token) ? AdminAccess::granted : AdminAccess::needs_token;
  const auto host = request.header("Host");
  return !host || names_loopback(*host) ? AdminAccess::granted : AdminAccess::foreign_host;
}

}  // namespace stockade::service
