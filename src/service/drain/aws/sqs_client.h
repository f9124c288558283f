#pragma once

#include <deque>
#include <expected>
#include <functional>
#include <memory>
#include <string>

#include "base/json_reader.h"
#include "net/http_client.h"
#include "service/drain/aws/credential_loader.h"
#include "service/drain/callbacks.h"
#include "service/drain/settings.h"

namespace stockade::drain {

struct SqsError {
  std::string code;  // "QueueDoesNotExist"; empty if the server did not answer.
  std::string message;
};

// Its views last only for the callback.
using SqsAnswer = std::expected<base::JsonValue, SqsError>;

// Where a remote queue's server is. Making one contacts nothing.
struct SqsEndpoint {
  base::Url url;
  std::string region;
  std::shared_ptr<net::Destination> destination;

  static base::Result<SqsEndpoint> make(const RemoteSettings& settings);
};

// Signed calls in SQS's JSON protocol, each with a deadline. Made, used and destroyed on one loop;
// destruction drops the calls in progress.
class SqsClient {
 public:
  using Done = std::move_only_function<void(const SqsAnswer&)>;
  // Further calls wait their turn. Long polls are not counted, and never hold the others up.
  static constexpr size_t max_calls = 64;

  SqsClient(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings);

  // Goes ahead of the calls that are waiting their turn.
  void call_first(std::string_view action, std::string json, Done done);

  // `action` is a literal. `wait` is the time for which the server is asked to hold the call. `done` never
  // runs inside this call.
  void call(std::string_view action, std::string json, Done done, base::Duration wait = {});

 private:
  struct Call {
    std::string_view action;
    std::string json;
    Done done;
    base::Duration wait;
  };

  void dispatch();
  void refresh_credentials();
  void take_credentials(base::Result<Credentials> loaded);
  void send(Call call);
  SqsAnswer interpret(const net::FetchResult& response);

  net::Loop& loop_;
  const SqsEndpoint endpoint_;
  const RemoteSettings settings_;
  net::HttpClient http_;
  base::JsonReader reader_;
  std::deque<Call> waiting_;
  size_t calls_ = 0;

  std::optional<Credentials> credentials_;
  base::Instant loaded_at_;
  base::Instant refresh_at_;
  bool refreshing_ = false;
  CredentialLoader loader_;
};

}  // namespace stockade::drain
