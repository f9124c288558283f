#include "wire/sigv4.h"

#include "base/error.h"
#include "fuzz/heads.h"
#include "fuzz/targets.h"

namespace stockade::fuzz {
namespace {

constexpr base::WallTime signing_time(1'700'000'000s);
constexpr std::string_view signed_body = "Action=ListQueues";
constexpr std::string_view signed_secret = "secret";

// The input is a request. However the seeds' signatures are edited, they vouch for one body under one secret.
void run_sigv4(std::string_view input) {
  net::HttpParser parser;
  const auto head = take_head(parser, input, net::HttpParser::Expect::request);
  if (!head) return;
  const base::RequestHead request = as_request(*head);
  const auto claim = wire::read_signature(request);
  if (!claim) return;
  base::invariant(!wire::verify_signature(*claim, request, input, "another", signing_time),
                  "the secret counts");
  if (!wire::verify_signature(*claim, request, input, signed_secret, signing_time)) return;
  base::invariant(input == signed_body && request.method == "POST", "the body and the method are signed");
  base::invariant(!wire::verify_signature(*claim, request, input, signed_secret, signing_time + 24h),
                  "a signature expires");
}

std::string signed_request(std::string_view target, const std::string& session_token) {
  const std::vector<base::Header> headers{{"Host", "x"}, {"X-Note", "a   b"}};
  const std::string signature =
      wire::sign_request({"POST", target, headers}, signed_body,
                         {"key", std::string(signed_secret), session_token}, {"us-east-1"}, signing_time);
  return fmt::format("POST {} HTTP/1.1\r\nHost: x\r\nX-Note: a   b\r\n{}\r\n{}", target, signature,
                     signed_body);
}

std::vector<std::string> sigv4_seeds() {
  return {
      signed_request("/", ""),
      signed_request("/0/a%20b/../q?b=2&a=%7E&a", "token"),
      "GET "
      "/?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=key%2F20231114%2Fus-east-1%2Fsqs%2Faws4_request&"
      "X-Amz-Date=20231114T221320Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=00 HTTP/1.1\r\n"
      "Host: x\r\n\r\n",
  };
}

}  // namespace

const Target sigv4{"sigv4", run_sigv4, sigv4_seeds};

}  // namespace stockade::fuzz
