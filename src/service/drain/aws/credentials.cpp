#include "service/drain/aws/credentials.h"

#include <cstdlib>
#include <cstring>
#include <ctime>

#include "base/file.h"
#include "base/json_reader.h"
#include "base/url.h"
#include "service/drain/aws/command_output.h"
#include "service/drain/aws/credential_endpoint.h"
#include "service/drain/aws/partitions.h"
#include "service/drain/aws/shared_files.h"
#include "service/drain/aws/web_identity.h"

namespace stockade::drain {
namespace {

// The answer of a credential process or a role's endpoint, which differ only in what they call the token.
base::Result<Credentials> parse_credentials(const base::Result<std::string>& json, std::string_view from) {
  if (!json) return base::fail("{} {}", from, json.error().message);
  base::JsonReader reader;
  const auto answer = reader.read(*json);
  if (!answer) return base::fail("the answer of {} is {}", from, answer.error().message);
  const auto text = [&](std::string_view key) {
    return std::string((*answer)[key].type == base::JsonValue::Type::string ? (*answer)[key].text : "");
  };
  Credentials credentials{
      {text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken") + text("Token")},
      parse_expiration(text("Expiration"))};
  if (credentials.keys.access_key_id.empty() || credentials.keys.secret_access_key.empty())
    return base::fail("the answer of {} lacks AccessKeyId or SecretAccessKey", from);
  return credentials;
}

std::string shared_file(const char* variable, std::string_view name) {
  std::string path = environment_variable(variable);
  if (path.empty()) path = fmt::format("~/.aws/{}", name);
  if (path.starts_with("~/")) path.replace(0, 1, environment_variable("HOME"));
  return base::read_file(path, base::mib).value_or("");
}

// Nothing if no web identity applies. A server outside AWS could not verify the credentials of AWS's own STS,
// so for such a queue only a configured endpoint is used.
std::optional<WebIdentity> find_web_identity(const CredentialRequest& request, const Profile& profile) {
  const auto get_setting = [&](const char* variable, std::string_view key, bool use_environment) {
    std::string value = use_environment ? environment_variable(variable) : "";
    const auto entry = profile.find(key);
    return value.empty() && entry != profile.end() ? entry->second : value;
  };
  const bool use_environment = request.settings.profile.empty();
  WebIdentity identity{
      .token_file = get_setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file", use_environment),
      .role_arn = get_setting("AWS_ROLE_ARN", "role_arn", use_environment),
      .session_name = get_setting("AWS_ROLE_SESSION_NAME", "role_session_name", use_environment),
      .sts_url = environment_variable("AWS_ENDPOINT_URL_STS")};
  if (identity.sts_url.empty()) identity.sts_url = get_setting("AWS_ENDPOINT_URL", "endpoint_url", true);
  if (identity.sts_url.empty() && request.is_for_aws) identity.sts_url = get_sts_url(request.region);
  if (identity.token_file.empty() || identity.sts_url.empty()) return std::nullopt;
  return identity;
}

// In botocore's order.
base::Result<Credentials> standard_credentials(const CredentialRequest& request,
                                               const std::stop_token& stop) {
  const CredentialSettings& settings = request.settings;
  if (const std::string id = environment_variable("AWS_ACCESS_KEY_ID");
      !id.empty() && settings.profile.empty()) {
    const std::string secret = environment_variable("AWS_SECRET_ACCESS_KEY");
    if (secret.empty()) return base::fail("AWS_ACCESS_KEY_ID is set, and AWS_SECRET_ACCESS_KEY is not");
    return Credentials{{id, secret, environment_variable("AWS_SESSION_TOKEN")}};
  }
  const std::string named = settings.profile.empty() ? environment_variable("AWS_PROFILE") : settings.profile;
  const std::string name = named.empty() ? "default" : named;
  Profile profile = read_profile(name, shared_file("AWS_CONFIG_FILE", "config"),
                                 shared_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"));
  const bool assumes_role = profile.contains("role_arn") && !profile.contains("web_identity_token_file");
  if (const auto identity = find_web_identity(request, profile); identity && !assumes_role)
    return assume_role_with_web_identity(*identity);
  if (profile.contains("web_identity_token_file"))
    return base::fail(
        "AWS profile {} has a web identity, but the queue is not on AWS; set AWS_ENDPOINT_URL_STS", name);
  // Its keys, if it has any, are those of the identity that assumes the role.
  if (assumes_role || profile.contains("sso_session") || profile.contains("sso_start_url")) {
    return base::fail(
        "AWS profile {0} uses a role or SSO; make another with `credential_process = aws configure "
        "export-credentials --profile {0}`",
        name);
  }
  if (profile.contains("aws_access_key_id")) {
    if (profile["aws_secret_access_key"].empty())
      return base::fail("AWS profile {} has no aws_secret_access_key", name);
    return Credentials{
        {profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]}};
  }
  if (profile.contains("credential_process"))
    return parse_credentials(command_output(profile["credential_process"], 30s, stop), "credential_process");
  if (!named.empty()) return base::fail("the shared AWS files have no credentials for profile {}", name);
  return Credentials{};
}

bool has_line_break(std::string_view text) { return text.find_first_of("\r\n") != text.npos; }

base::Result<std::string> ask_endpoint(std::string method, std::string_view address, base::Header header) {
  if (has_line_break(header.value)) return base::fail("has a token with a line break");
  net::OutgoingRequest request{.method = std::move(method)};
  if (!header.value.empty()) base::append_header(request.headers, header.name, header.value);
  auto response = fetch_from_endpoint(address, std::move(request));
  if (!response) return std::unexpected(response.error());
  if (response->status != 200) return base::fail("answered {}", response->status);
  return std::move(response->body);
}

// The token travels in the clear only to this machine, or to the agent of ECS or EKS.
bool is_safe_container_url(const base::Url& url) {
  const auto ip = net::Ip::parse(url.host);
  return url.scheme == "https" || url.host == "localhost" || (ip && ip->is_loopback()) ||
         url.host == "169.254.170.2" || url.host == "169.254.170.23" || url.host == "fd00:ec2::23";
}

base::Result<Credentials> container_credentials() {
  const std::string relative = environment_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const std::string address = relative.empty() ? environment_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                               : "http://169.254.170.2" + relative;
  if (address.empty())
    return base::fail("neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor ..._FULL_URI is set");
  if (const auto url = base::parse_url(address); url && !is_safe_container_url(*url))
    return base::fail(
        "the container's credential endpoint must be https, loopback, or the agent of ECS or EKS");

  const std::string file = environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const base::Result<std::string> token = file.empty()
                                              ? environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")
                                              : base::read_file(file, base::mib);
  if (!token) return std::unexpected(token.error());
  return parse_credentials(ask_endpoint("GET", address, {"Authorization", base::trim(*token)}),
                           "the container's credential endpoint");
}

// Version 2 of the protocol: a session token, the role's name, then its keys.
base::Result<Credentials> instance_credentials(std::string address) {
  if (address.empty()) {
    if (base::iequals(environment_variable("AWS_EC2_METADATA_DISABLED"), "true"))
      return base::fail("AWS_EC2_METADATA_DISABLED forbids asking for the instance's role");
    address = environment_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    if (address.empty()) address = "http://169.254.169.254";
  }
  if (address.ends_with('/')) address.pop_back();
  constexpr std::string_view service = "the instance metadata service";
  const auto token =
      ask_endpoint("PUT", address + "/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds", "60"});
  if (!token) return parse_credentials(token, service);
  const base::Header session{"X-aws-ec2-metadata-token", *token};
  address += "/latest/meta-data/iam/security-credentials/";
  const auto role = ask_endpoint("GET", address, session);
  return parse_credentials(role ? ask_endpoint("GET", address + *role, session) : role, service);
}

}  // namespace

std::optional<base::WallTime> parse_expiration(std::string_view text) {
  const std::string terminated(text);
  std::tm parts{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  std::tm zone{};
  strptime(rest + std::strspn(rest, ".0123456789"), "%z", &zone);
  return base::WallTime(std::chrono::seconds(timegm(&parts) - zone.tm_gmtoff));
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(base::trim(value));
}

base::Result<Credentials> load_credentials(const CredentialRequest& request, const std::stop_token& stop) {
  const CredentialSettings& settings = request.settings;
  using enum CredentialSettings::Source;
  auto loaded = settings.source == container  ? container_credentials()
                : settings.source == instance ? instance_credentials(settings.metadata_url)
                                              : standard_credentials(request, stop);
  if (!loaded) return loaded;
  if (has_line_break(loaded->keys.access_key_id + loaded->keys.session_token))
    return base::fail("the AWS credentials hold a line break");
  loaded->usable_after_expiry = settings.source == instance;
  if (!loaded->is_usable(base::wall_now())) return base::fail("the AWS credentials have expired");
  return loaded;
}

}  // namespace stockade::drain
