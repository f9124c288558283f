#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "service/drain/settings.h"
#include "wire/sigv4.h"

namespace stockade::drain {

struct Credentials {
  wire::AwsCredentials keys;  // Empty if the standard places hold none.
  std::optional<base::WallTime> expires_at;
  // During an outage of EC2's credential service, AWS goes on accepting an instance's expired credentials.
  bool usable_after_expiry = false;

  bool is_usable(base::WallTime now) const { return usable_after_expiry || !expires_at || now < *expires_at; }
};

struct CredentialRequest {
  CredentialSettings settings;
  std::string region;
  bool is_for_aws = false;  // Whether the queue's host is one of AWS's.
};

// It blocks. No metadata service is contacted unless the settings name it.
base::Result<Credentials> load_credentials(const CredentialRequest& request, const std::stop_token& stop);

// An ISO 8601 timestamp.
std::optional<base::WallTime> parse_expiration(std::string_view text);

// Empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace stockade::drain
