#pragma once

// AWS Signature Version 4, for both sides of a call.

#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "base/http.h"
#include "base/time.h"

namespace stockade::wire {

struct AwsCredentials {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;  // Empty for long-lived keys.

  bool operator==(const AwsCredentials&) const = default;
};

struct SigningScope {
  std::string_view region;
  std::string_view service = "sqs";
};

// Returns the header lines to add to the request: X-Amz-Date, X-Amz-Security-Token if there is a token, and
// Authorization. Every header of `request` is signed, and Host must be among them.
std::string sign_request(const base::RequestHead& request, std::string_view body,
                         const AwsCredentials& credentials, const SigningScope& scope, base::WallTime now);

// What a request says of its own signature, in its Authorization header or its query string.
struct SignatureClaim {
  std::string credential;  // key/date/region/service/aws4_request
  std::string signed_headers;
  std::string signature;
  std::string timestamp;
  std::optional<std::chrono::seconds> lifetime;  // Of a presigned URL.

  std::string_view access_key_id() const {
    return std::string_view(credential).substr(0, credential.find('/'));
  }
};

// Nothing if the request is unsigned, or signed in some other way.
std::optional<SignatureClaim> read_signature(const base::RequestHead& request);

// The error says why not, in words for the caller.
std::expected<void, std::string> verify_signature(const SignatureClaim& claim,
                                                  const base::RequestHead& request, std::string_view body,
                                                  std::string_view secret, base::WallTime now);

}  // namespace stockade::wire
