#include "service/drain/aws/web_identity.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/random.h"
#include "base/url.h"
#include "service/drain/aws/credential_endpoint.h"
#include "service/drain/aws/redaction.h"

namespace stockade::drain {
namespace {

// Each element that is read occurs once in STS's response, with no attributes. Credentials need no XML
// escapes.
std::string get_element_text(std::string_view xml, std::string_view name) {
  const std::string tag = fmt::format("<{}>", name);
  const size_t start = xml.find(tag);
  if (start == std::string_view::npos) return {};
  xml.remove_prefix(start + tag.size());
  return std::string(base::trim(xml.substr(0, xml.find('<'))));
}

}  // namespace

base::Result<Credentials> assume_role_with_web_identity(const WebIdentity& identity) {
  if (identity.role_arn.empty())
    return base::fail(
        "a web identity token file is set, but neither AWS_ROLE_ARN nor the profile's role_arn is");
  const auto token = base::read_file(identity.token_file, base::mib);
  if (!token) return base::fail("cannot read the web identity token: {}", token.error().message);
  const std::string session_name = identity.session_name.empty()
                                       ? "stockade-" + base::to_hex(base::secure_random_bytes(8))
                                       : identity.session_name;

  net::OutgoingRequest request{.method = "POST"};
  base::append_header(request.headers, "Content-Type", "application/x-www-form-urlencoded; charset=utf-8");
  request.body = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&WebIdentityToken={}",
      base::percent_encode(identity.role_arn), base::percent_encode(session_name),
      base::percent_encode(base::trim(*token)));
  const auto response = fetch_from_endpoint(identity.sts_url, std::move(request),
                                            {.ca_file = environment_variable("AWS_CA_BUNDLE")});
  if (!response) return base::fail("STS {}", response.error().message);

  const auto get_text = [&](std::string_view name) { return get_element_text(response->body, name); };
  if (response->status != 200) {
    return base::fail("STS refused the web identity for role {} with status {}: {} {}",
                      base::printable(identity.role_arn), response->status,
                      redact_error_text(get_text("Code")), redact_error_text(get_text("Message")));
  }
  Credentials credentials{{get_text("AccessKeyId"), get_text("SecretAccessKey"), get_text("SessionToken")},
                          parse_expiration(get_text("Expiration"))};
  if (credentials.keys.access_key_id.empty() || credentials.keys.secret_access_key.empty())
    return base::fail("the response of STS lacks AccessKeyId or SecretAccessKey");
  return credentials;
}

}  // namespace stockade::drain
