#include "service/drain/aws/sqs_client.h"

#include <array>

#include "base/log.h"
#include "service/drain/aws/partitions.h"

namespace stockade::drain {
namespace {

std::string region_of(const base::Url& url) {
  if (auto region = parse_sqs_region(url.host)) return std::move(*region);
  for (const char* variable : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (std::string region = environment_variable(variable); !region.empty()) return region;
  }
  return "us-east-1";
}

}  // namespace

base::Result<SqsEndpoint> SqsEndpoint::make(const RemoteSettings& settings) {
  auto url = base::parse_url(settings.url);
  if (!url) return std::unexpected(url.error());
  auto destination = net::Destination::make({*url}, settings.tls);
  if (!destination) return std::unexpected(destination.error());
  return SqsEndpoint{*url, settings.region.empty() ? region_of(*url) : settings.region,
                     std::move(*destination)};
}

SqsClient::SqsClient(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      settings_(settings),
      http_(loop, endpoint_.destination),
      loader_(loop, {settings.credentials, endpoint_.region, is_aws_host(endpoint_.url.host)}) {}

void SqsClient::call(std::string_view action, std::string json, Done done, base::Duration wait) {
  waiting_.push_back({action, std::move(json), std::move(done), wait});
  dispatch();
}

void SqsClient::call_first(std::string_view action, std::string json, Done done) {
  waiting_.push_front({action, std::move(json), std::move(done), {}});
  dispatch();
}

void SqsClient::dispatch() {
  if (credentials_ && !credentials_->is_usable(loop_.wall_now())) credentials_.reset();
  if (!waiting_.empty() && (!credentials_ || loop_.now() >= refresh_at_)) refresh_credentials();
  while (credentials_ && !waiting_.empty() && calls_ < max_calls) {
    send(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

void SqsClient::refresh_credentials() {
  if (std::exchange(refreshing_, true)) return;
  loader_.start_load([this](base::Result<Credentials> loaded) { take_credentials(std::move(loaded)); });
}

void SqsClient::take_credentials(base::Result<Credentials> loaded) {
  refreshing_ = false;
  loaded_at_ = loop_.now();
  // Another server may well want no signature.
  if (loaded && loaded->keys.access_key_id.empty() && is_aws_host(endpoint_.url.host)) {
    loaded = base::fail(
        "no AWS credentials in the environment or the shared files; for a role, set credentials = "
        "\"container\" or \"instance\"");
  }
  if (loaded) {
    credentials_ = std::move(*loaded);
    // Keys in files are rotated too.
    base::Duration good_for = 15min;
    if (const auto expiry = credentials_->expires_at)
      good_for = std::min<base::WallTime::duration>((*expiry - loop_.wall_now()) / 2, 15min);
    if (good_for <= 0s) {
      base::log(base::LogLevel::warning,
                "the instance's AWS credentials have expired; using them until they are renewed");
      good_for = 1min;
    }
    refresh_at_ = loop_.now() + good_for;
    return dispatch();
  }
  refresh_at_ = loop_.now() + 10s;
  if (credentials_) return base::log(base::LogLevel::warning, "{}", loaded.error().message);
  for (Call& call : std::exchange(waiting_, {}))
    call.done(std::unexpected(SqsError{"", loaded.error().message}));
}

void SqsClient::send(Call call) {
  const std::string target = fmt::format("AmazonSQS.{}", call.action);
  const std::array<base::Header, 3> headers{{{"Host", endpoint_.url.authority},
                                             {"Content-Type", "application/x-amz-json-1.0"},
                                             {"X-Amz-Target", target}}};
  net::OutgoingRequest request{.method = "POST", .timeout = settings_.timeout + call.wait};
  for (const base::Header& header : std::span(headers).subspan(1))
    base::append_header(request.headers, header.name, header.value);
  if (!credentials_->keys.access_key_id.empty()) {
    request.headers += wire::sign_request({"POST", "/", headers}, call.json, credentials_->keys,
                                          {endpoint_.region}, loop_.wall_now());
  }
  request.body = std::move(call.json);

  const size_t counted = call.wait == base::Duration{} ? 1 : 0;
  calls_ += counted;
  http_.fetch(std::move(request),
              [this, counted, done = std::move(call.done)](const net::FetchResult& response) mutable {
                calls_ -= counted;
                done(interpret(response));
                dispatch();
              });
}

SqsAnswer SqsClient::interpret(const net::FetchResult& response) {
  if (!response) return std::unexpected(SqsError{"", response.error().message});
  auto body = reader_.read(response->body.empty() ? std::string_view("{}") : response->body);
  if (response->status == 200 && body) return std::move(*body);
  if (response->status == 403) refresh_at_ = std::min(refresh_at_, loaded_at_ + 1s);
  if (!body || (*body)["__type"].text.empty()) {
    return std::unexpected(SqsError{
        "", fmt::format("the server answered {}, and not in SQS's JSON protocol", response->status)});
  }
  std::string_view code = (*body)["__type"].text;
  code.remove_prefix(code.find('#') + 1);
  std::string_view message =
      (*body)["message"].text.empty() ? (*body)["Message"].text : (*body)["message"].text;
  // After its first line, a complaint about a signature repeats the request, session token and all.
  message = base::take_until(message, '\n').substr(0, 500);
  return std::unexpected(SqsError{std::string(code), base::printable(fmt::format("{}: {}", code, message))});
}

}  // namespace stockade::drain
