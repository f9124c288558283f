#include "base/error.h"
#include "fuzz/heads.h"
#include "fuzz/targets.h"
#include "wire/cache/conditional.h"
#include "wire/cache/sharing.h"

namespace stockade::fuzz {
namespace {

void check_sharing(const wire::Fetched& fetched, const wire::SharingRules& rules) {
  const auto sharing = wire::judge_sharing(fetched, rules);
  if (!sharing) return;
  base::invariant(!base::find_header(fetched.response, "Set-Cookie"), "a cookie is never shared");
  base::invariant(base::find_header(fetched.response, "Cache-Control") != "private",
                  "private is never shared");
  base::invariant(sharing->age >= 0s && sharing->lifetime >= 0s, "no age or lifetime is negative");
  std::vector<base::Header> stranger(fetched.request.begin(), fetched.request.end());
  stranger.push_back({"Authorization", "Bearer another"});
  if (sharing->variance.selector(stranger) != sharing->variance.selector(fetched.request)) return;
  const std::string vouched =
      base::to_lower(base::joined_header(fetched.response, "Cache-Control").value_or("") +
                     base::joined_header(fetched.response, "CDN-Cache-Control").value_or(""));
  base::invariant(vouched.contains("public") || vouched.contains("s-maxage"),
                  "users share a response only if the origin says that they may");
}

// The input is a request's head, and then a response's.
void run_cache_rules(std::string_view input) {
  net::HttpParser request_parser;
  net::HttpParser response_parser;
  const auto request = take_head(request_parser, input, net::HttpParser::Expect::request);
  const auto response = take_head(response_parser, input, net::HttpParser::Expect::response);
  if (!request || !response) return;
  const wire::Fetched fetched{request->headers, response->status, response->headers,
                              base::WallTime(1'700'000'000s), 20ms};
  check_sharing(fetched, {});
  check_sharing(fetched, {.ttl = 5s, .heuristic_freshness = true, .stale_if_error = 1h});

  for (const uint64_t size : {0, 1, 1000}) {
    const auto part = wire::select(as_request(*request), response->status, response->headers, size);
    base::invariant(part.kind != wire::Selection::Kind::range ||
                        (part.length > 0 && part.offset < size && part.length <= size - part.offset),
                    "a range lies within the body");
  }
  for (const std::string& lines :
       {wire::not_modified_lines(response->headers), wire::revalidation_lines(response->headers)}) {
    base::invariant(!lines.contains("\r\n\r\n"), "header lines do not end the head");
  }
  wire::freshened(response->headers, request->headers);
}

std::vector<std::string> cache_rules_seeds() {
  const auto pair = [](std::string_view request, std::string_view response) {
    return fmt::format("GET / HTTP/1.1\r\nHost: x\r\n{}\r\n\r\nHTTP/1.1 200 OK\r\n{}\r\n\r\n", request,
                       response);
  };
  return {
      pair("Range: bytes=5-9\r\nIf-Range: \"a\"",
           "ETag: \"a\"\r\nCache-Control: public, max-age=60\r\nAge: 3"),
      pair("Range: bytes=-18446744073709551615", "Cache-Control: s-maxage=9999999999, stale-if-error=\"5\""),
      pair("If-None-Match: W/\"a\", \"b\"\r\nCookie: a=b",
           "ETag: W/\"a\"\r\nCache-Control: no-cache=\"a,b\""),
      pair("If-Modified-Since: Sunday, 06-Nov-94 08:49:37 GMT",
           "Date: Tue, 14 Nov 2023 22:13:20 GMT\r\nExpires: Fri, 31 Dec 9999 23:59:59 GMT\r\n"
           "Last-Modified: Sun Nov  6 08:49:37 1994"),
      pair("Accept-Encoding: gzip, br;q=0.5\r\nAuthorization: Basic YQ==",
           "Vary: Accept-Encoding, Cookie\r\nCDN-Cache-Control: max-age=5, stale-while-revalidate=5"),
      pair("Accept-Encoding: gzip", "Cache-Control : max-age=5\nContent-Encoding: gzip"),
      pair("X-Api-Key: k", "Set-Cookie: a=b\r\nCache-Control: private\r\nPragma: no-cache\r\nVary: *"),
  };
}

}  // namespace

const Target cache_rules{"cache_rules", run_cache_rules, cache_rules_seeds};

}  // namespace stockade::fuzz
