#include <array>

#include "base/json_writer.h"
#include "base/url.h"
#include "load/http_reply.h"
#include "load/queue_protocol.h"
#include "wire/sigv4.h"

namespace stockade::bench {
namespace {

// What stands on each side of a field's value in a reply.
struct Field {
  std::string_view before;
  char after;
};

// Moves `rest` past the next value. Searching is exact here, because a body has no angle brackets, and a
// backslash stands only before a quote.
std::optional<std::string_view> next_value(std::string_view& rest, Field field) {
  // The name's capital is rare in a reply, unlike the quote or bracket before it.
  size_t name = 0;
  do {
    name = rest.find(field.before.substr(1), name + 1);
    if (name == std::string_view::npos) return std::nullopt;
  } while (rest[name - 1] != field.before.front());
  rest.remove_prefix(name - 1 + field.before.size());
  const char* const start = rest.data();
  std::string_view last;
  do {
    last = base::take_until(rest, field.after);
  } while (last.ends_with('\\'));
  return std::string_view(start, last.end());
}

// What the two protocols share. With `batch=1` the calls are SendMessage and DeleteMessage.
class Sqs : public QueueProtocol {
 public:
  struct Dialect {
    std::string_view content_type;
    bool has_target_header;
    Field entry_id, failure, body, receipt;
  };

  Sqs(const Options& options, const Dialect& dialect)
      : batches_(options.number("batch", 10) > 1),
        host_(fmt::format("127.0.0.1:{}", options.text("port"))),
        queue_prefix_(fmt::format("http://{}/000000000000/", host_)),
        dialect_(dialect),
        credentials_{std::string(options.text("key")), std::string(options.text("secret"))} {}

  bool read_sent(std::string_view reply, size_t count) override { return read_entries(reply, count); }
  bool read_removed(std::string_view reply, size_t count) override { return read_entries(reply, count); }

  bool read_received(std::string_view reply, std::vector<Incoming>& messages) override {
    auto bodies = success_body(reply);
    if (!bodies) return false;
    std::string_view receipts = *bodies;
    while (const auto body = next_value(*bodies, dialect_.body)) {
      messages.push_back({*body, next_value(receipts, dialect_.receipt).value_or("")});
    }
    return true;
  }

 protected:
  std::string_view send_action() const { return batches_ ? "SendMessageBatch" : "SendMessage"; }
  std::string_view remove_action() const { return batches_ ? "DeleteMessageBatch" : "DeleteMessage"; }

  // Wraps body_ as a request.
  std::string_view post(std::string_view action) {
    target_.assign("AmazonSQS.").append(action);
    const std::array<base::Header, 3> all{
        {{"Content-Type", dialect_.content_type}, {"Host", host_}, {"X-Amz-Target", target_}}};
    const base::Headers headers(all.data(), dialect_.has_target_header ? 3 : 2);
    request_ = "POST / HTTP/1.1\r\n";
    for (const base::Header& header : headers) base::append_header(request_, header.name, header.value);
    if (!credentials_.access_key_id.empty()) {
      request_ +=
          wire::sign_request({"POST", "/", headers}, body_, credentials_, {"us-east-1"}, base::wall_now());
    }
    base::append(request_, "Content-Length: ", std::to_string(body_.size()), "\r\n\r\n", body_);
    return request_;
  }

  const bool batches_;
  const std::string host_;
  const std::string queue_prefix_;
  std::string body_;

 private:
  static std::optional<std::string_view> success_body(std::string_view bytes) {
    const auto reply = parse_http_reply(bytes);
    if (!reply) return std::nullopt;
    if (reply->status != 200) give_up("a call failed", bytes);
    return reply->body;
  }

  bool read_entries(std::string_view reply, size_t count) const {
    auto rest = success_body(reply);
    if (!rest || !batches_) return rest.has_value();
    if (std::string_view all = *rest; next_value(all, dialect_.failure)) give_up("an entry failed", *rest);
    while (next_value(*rest, dialect_.entry_id)) --count;
    if (count != 0) give_up("a reply does not list every entry", reply);
    return true;
  }

  const Dialect dialect_;
  const wire::AwsCredentials credentials_;
  std::string target_;
  std::string request_;
};

class SqsJson final : public Sqs {
 public:
  explicit SqsJson(const Options& options)
      : Sqs(options, {.content_type = "application/x-amz-json-1.0",
                      .has_target_header = true,
                      .entry_id = {R"("Id":")", '"'},
                      .failure = {R"("SenderFault":)", ','},
                      .body = {R"("Body":")", '"'},
                      .receipt = {R"("ReceiptHandle":")", '"'}}) {}

  std::string escaped(std::string_view text) const override {
    std::string quoted;
    base::append_json_string(quoted, text);
    return quoted.substr(1, quoted.size() - 2);
  }

  std::string_view send(std::string_view queue, std::span<const Outgoing> messages) override {
    write_entries(queue, messages, [&](const Outgoing& message) {
      base::append(body_, R"(,"MessageBody":")", message.id, message.filler, '"');
      if (message.group.empty()) return;
      base::append(body_, R"(,"MessageGroupId":")", message.group, R"(","MessageDeduplicationId":")",
                   message.id, '"');
    });
    return post(send_action());
  }

  std::string_view receive(std::string_view queue, size_t most) override {
    begin(queue);
    base::append(body_, R"(,"MaxNumberOfMessages":)", std::to_string(most), '}');
    return post("ReceiveMessage");
  }

  std::string_view remove(std::string_view queue, std::span<const Incoming> messages) override {
    write_entries(queue, messages, [&](const Incoming& message) {
      base::append(body_, R"(,"ReceiptHandle":")", message.receipt, '"');
    });
    return post(remove_action());
  }

 private:
  void begin(std::string_view queue) {
    base::append(body_.erase(), R"({"QueueUrl":")", queue_prefix_, queue, '"');
  }

  void write_entries(std::string_view queue, auto messages, auto write_members) {
    begin(queue);
    if (batches_) {
      body_ += R"(,"Entries":[)";
      for (size_t at = 0; at < messages.size(); ++at) {
        base::append(body_, at == 0 ? "" : ",", R"({"Id":")", std::to_string(at), '"');
        write_members(messages[at]);
        body_ += '}';
      }
      body_ += ']';
    } else {
      write_members(messages.front());
    }
    body_ += '}';
  }
};

class SqsQuery final : public Sqs {
 public:
  explicit SqsQuery(const Options& options)
      : Sqs(options, {.content_type = "application/x-www-form-urlencoded",
                      .has_target_header = false,
                      .entry_id = {"<Id>", '<'},
                      .failure = {"<SenderFault>", '<'},
                      .body = {"<Body>", '<'},
                      .receipt = {"<ReceiptHandle>", '<'}}),
        encoded_prefix_(base::percent_encode(queue_prefix_)) {}

  std::string_view send(std::string_view queue, std::span<const Outgoing> messages) override {
    return post_entries(send_action(), queue, messages, [&](const Outgoing& message) {
      base::append(body_, entry_, "MessageBody=", message.id, message.filler);
      if (message.group.empty()) return;
      base::append(body_, entry_, "MessageGroupId=", message.group, entry_,
                   "MessageDeduplicationId=", message.id);
    });
  }

  std::string_view receive(std::string_view queue, size_t most) override {
    begin("ReceiveMessage", queue);
    base::append(body_, "&MaxNumberOfMessages=", std::to_string(most));
    return post("ReceiveMessage");
  }

  std::string_view remove(std::string_view queue, std::span<const Incoming> messages) override {
    return post_entries(remove_action(), queue, messages, [&](const Incoming& message) {
      base::append(body_, entry_, "ReceiptHandle=", base::percent_encode(message.receipt));
    });
  }

 private:
  void begin(std::string_view action, std::string_view queue) {
    base::append(body_.erase(), "Action=", action, "&Version=2012-11-05&QueueUrl=", encoded_prefix_, queue);
  }

  std::string_view post_entries(std::string_view action, std::string_view queue, auto messages,
                                auto write_fields) {
    begin(action, queue);
    for (size_t at = 0; at < messages.size(); ++at) {
      entry_ = "&";
      if (batches_) {
        base::append(entry_, action, "RequestEntry.", std::to_string(at + 1), '.');
        base::append(body_, entry_, "Id=", std::to_string(at));
      }
      write_fields(messages[at]);
    }
    return post(action);
  }

  const std::string encoded_prefix_;
  std::string entry_;  // What each field name of the current entry starts with.
};

}  // namespace

std::unique_ptr<QueueProtocol> make_sqs_json(const Options& options) {
  return std::make_unique<SqsJson>(options);
}

std::unique_ptr<QueueProtocol> make_sqs_query(const Options& options) {
  return std::make_unique<SqsQuery>(options);
}

}  // namespace stockade::bench
