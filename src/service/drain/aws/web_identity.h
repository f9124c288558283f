#pragma once

#include <string>

#include "service/drain/aws/credentials.h"

namespace stockade::drain {

struct WebIdentity {
  std::string token_file;
  std::string role_arn;
  std::string session_name;  // Empty for a generated one.
  std::string sts_url;
};

// Calls STS's AssumeRoleWithWebIdentity, which takes no signature. It blocks. The token file is read on each
// call, because Kubernetes rotates it.
base::Result<Credentials> assume_role_with_web_identity(const WebIdentity& identity);

}  // namespace stockade::drain
