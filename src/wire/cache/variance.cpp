#include "wire/cache/variance.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "base/name_set.h"
#include "wire/cache/accept.h"

namespace stockade::wire {
namespace {

// docs/http.md lists these.
// clang-format off
constexpr auto credential_substrings = std::to_array<std::string_view>({
    "auth", "cookie", "token", "key", "secret", "passw", "credential", "session", "jwt", "bearer", "signature",
    "assertion", "oidc", "saml", "cert", "user", "login", "identity", "principal", "subject", "email", "account",
    "customer", "member", "tenant", "organi", "workspace", "role", "group", "permission", "scope", "client-id",
    "clientid", "device-id", "deviceid", "app-id", "appid", "-org-", "-uid-", "-sid-", "-sub-", "-otp-"});

// docs/http.md lists these. Host and the forwarded host and scheme are in every key already, and a response
// with a Content-Encoding varies on Accept-Encoding.
constexpr base::NameSet harmless_headers{
    // About the client's software and where it came from.
    "user-agent", "referer", "dnt", "sec-gpc", "priority", "upgrade-insecure-requests", "sec-ch-ua",
    "sec-ch-ua-mobile", "sec-ch-ua-platform", "sec-fetch-site", "sec-fetch-user",
    // Tracing.
    "traceparent", "tracestate", "baggage", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid",
    "x-b3-sampled", "x-request-id", "x-correlation-id", "x-amzn-trace-id", "x-cloud-trace-context",
    "sentry-trace", "cf-ray",
    // About this hop, or answered by the cache itself.
    "host", "connection", "keep-alive", "te", "upgrade", "http2-settings", "via", "x-forwarded-for",
    "x-real-ip", "content-length", "cache-control", "pragma", "if-none-match", "if-modified-since", "range",
    "if-range", "forwarded", "accept-encoding"};
// clang-format on

enum class HeaderKind : uint8_t { harmless, credential, other };

HeaderKind compute_header_kind(std::string_view name) {
  if (harmless_headers.contains(name)) return HeaderKind::harmless;
  std::string words = "-" + base::to_lower(name) + "-";
  std::ranges::replace(words, '_', '-');
  const auto is_in_name = [&](std::string_view part) { return words.contains(part); };
  return std::ranges::any_of(credential_substrings, is_in_name) ? HeaderKind::credential : HeaderKind::other;
}

// A hit classifies each of its headers, so each thread memoizes the names that it has seen, in a table whose
// entries may be at their home index or the next.
HeaderKind get_header_kind(std::string_view name) {
  struct Entry {
    std::array<char, 46> name{};
    uint8_t size = 0;
    HeaderKind kind = HeaderKind::other;
  };
  constexpr size_t home_count = 251;
  thread_local std::array<Entry, home_count + 1> entries;
  if (name.empty() || name.size() > Entry().name.size()) return compute_header_kind(name);
  size_t hash = name.size();
  for (const char c : {name.front(), name[name.size() / 2], name.back()})
    hash = hash * 67 + static_cast<unsigned char>(c);
  const auto candidates = std::span(entries).subspan(hash % home_count, 2);
  for (const Entry& entry : candidates) {
    if (name == std::string_view(entry.name.data(), entry.size)) return entry.kind;
  }
  Entry added{.size = static_cast<uint8_t>(name.size()), .kind = compute_header_kind(name)};
  std::ranges::copy(name, added.name.begin());
  candidates[1] = std::exchange(candidates[0], added);
  return added.kind;
}

bool is_listed(std::string_view name, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](std::string_view listed) { return base::iequals(name, listed); });
}

// Lines of one name count as one list. Names and values hold no line break, so the result is unambiguous.
void append_varied(base::Headers request, std::string_view name, std::string& out) {
  if (name == "accept-encoding") {
    if (const auto coding_class = classify_accept_encoding(request))
      base::append(out, '\n', name, ':', *coding_class);
    return;
  }
  bool found = false;
  for (const base::Header& header : request) {
    if (!base::iequals(header.name, name)) continue;
    if (std::exchange(found, true)) {
      out += ", ";
    } else {
      base::append(out, '\n', name, ':');
    }
    if (name == "accept-language") {
      append_language_ranking(header.value, out);
    } else {
      out += header.value;
    }
  }
}

// Under a ttl the origin has not said what its response varies on, so `public` must not take a header such as
// X-Tenant out of the key because of its name.
bool is_waived_by_public(std::string_view name) {
  static constexpr base::NameSet names{"authorization", "cookie", "x-api-key"};
  return names.contains(name);
}

// Only some browsers send these, and they add nothing to the Accept of a navigation.
bool is_navigation_default(const base::Header& header) {
  return (header.value == "navigate" && base::iequals(header.name, "sec-fetch-mode")) ||
         (header.value == "document" && base::iequals(header.name, "sec-fetch-dest"));
}

// Browsers differ in the order and the letter case of their headers, and in the image types that they list
// when they navigate. None of that selects another page.
void append_all_headers(base::Headers request, const Variance& variance, std::string& out) {
  thread_local std::vector<base::Header> sorted;
  sorted.clear();
  const auto is_name_less = [](std::string_view left, std::string_view right) {
    const auto to_lower = [](char c) { return base::to_lower(c); };
    return std::ranges::lexicographical_compare(left, right, {}, to_lower, to_lower);
  };
  for (const base::Header& header : request) {
    const HeaderKind kind = get_header_kind(header.name);
    if (kind == HeaderKind::harmless || is_navigation_default(header)) continue;
    if (kind == HeaderKind::credential ? variance.credentials || !is_waived_by_public(header.name)
                                       : !is_listed(header.name, variance.ignored))
      sorted.insert(std::ranges::upper_bound(sorted, header.name, is_name_less, &base::Header::name), header);
  }
  constexpr std::string_view navigation_accept = "text/html,application/xhtml+xml,";
  for (const auto& [name, value] : sorted) {
    out += '\n';
    for (const char c : name) out += base::to_lower(c);
    out += ':';
    if (base::iequals(name, "accept-language")) {
      append_language_ranking(value, out);
    } else {
      out +=
          value.starts_with(navigation_accept) && base::iequals(name, "accept") ? navigation_accept : value;
    }
  }
}

}  // namespace

void Variance::append_selector(base::Headers request, std::string& out) const {
  for (const std::string& name : vary) append_varied(request, name, out);
  if (all_headers) return append_all_headers(request, *this, out);
  if (!credentials) return;
  for (const base::Header& header : request) {
    if (is_credential_header(header.name)) base::append(out, '\n', header.name, ':', header.value);
  }
}

std::string Variance::selector(base::Headers request) const {
  std::string text;
  append_selector(request, text);
  return text;
}

bool Variance::depends_on_credentials() const {
  return credentials || std::ranges::any_of(vary, is_credential_header);
}

bool is_credential_header(std::string_view name) { return get_header_kind(name) == HeaderKind::credential; }

bool has_credentials(base::Headers request) {
  return std::ranges::any_of(request, is_credential_header, &base::Header::name);
}

}  // namespace stockade::wire
