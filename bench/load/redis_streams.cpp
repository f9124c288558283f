#include <optional>

#include "load/queue_protocol.h"

namespace stockade::bench {
namespace {

// Reads `count` RESP values, and lists the scalars in them. False if they have not all come.
bool read_scalars(std::string_view reply, int64_t count, std::vector<std::string_view>& scalars) {
  scalars.clear();
  for (std::string_view rest = reply; count > 0; --count) {
    const size_t line_end = rest.find("\r\n");
    if (line_end == std::string_view::npos) return false;
    const char type = rest.front();
    if (type == '-') give_up("Redis answered with an error", rest);
    const std::string_view line = rest.substr(1, line_end - 1);
    const int64_t size = std::max<int64_t>(base::parse_number<int64_t>(line).value_or(0), 0);
    rest.remove_prefix(line_end + 2);
    if (type == '*') {
      count += size;
    } else if (type == '$') {
      if (std::ssize(rest) < size + 2) return false;
      scalars.push_back(rest.substr(0, size));
      rest.remove_prefix(size + 2);
    } else {
      scalars.push_back(line);
    }
  }
  return true;
}

// A stream with one consumer group. A batch is pipelined. To delete is to acknowledge and to remove, as
// otherwise the stream would grow without end.
class RedisStreams final : public QueueProtocol {
 public:
  std::string_view send(std::string_view queue, std::span<const Outgoing> messages) override {
    request_.clear();
    for (const Outgoing& message : messages) {
      begin_command({"XADD", queue, "*", "b"}, 1);
      add_word(message.id, message.filler);
    }
    return request_;
  }

  std::string_view receive(std::string_view queue, size_t most) override {
    request_.clear();
    begin_command({"XREADGROUP", "GROUP", "g", "c", "COUNT", std::to_string(most), "STREAMS", queue, ">"}, 0);
    return request_;
  }

  std::string_view remove(std::string_view queue, std::span<const Incoming> messages) override {
    request_.clear();
    begin_command({"XACK", queue, "g"}, messages.size());
    for (const Incoming& message : messages) add_word(message.receipt);
    begin_command({"XDEL", queue}, messages.size());
    for (const Incoming& message : messages) add_word(message.receipt);
    return request_;
  }

  bool read_sent(std::string_view reply, size_t count) override {
    return read_scalars(reply, static_cast<int64_t>(count), scalars_);
  }

  bool read_received(std::string_view reply, std::vector<Incoming>& messages) override {
    if (!read_scalars(reply, 1, scalars_)) return false;
    // The stream's name, and then an id, a field and its value for each entry.
    for (size_t at = 1; at + 2 < scalars_.size(); at += 3)
      messages.push_back({scalars_[at + 2], scalars_[at]});
    return true;
  }

  bool read_removed(std::string_view reply, size_t count) override {
    if (!read_scalars(reply, 2, scalars_)) return false;
    for (const std::string_view removed : scalars_) {
      if (base::parse_number<size_t>(removed) != count) give_up("not every entry was deleted", reply);
    }
    return true;
  }

 private:
  void begin_command(std::initializer_list<std::string_view> words, size_t more_words) {
    base::append(request_, '*', std::to_string(words.size() + more_words), "\r\n");
    for (const std::string_view word : words) add_word(word);
  }

  void add_word(std::string_view start, std::string_view rest = {}) {
    base::append(request_, '$', std::to_string(start.size() + rest.size()), "\r\n", start, rest, "\r\n");
  }

  std::string request_;
  std::vector<std::string_view> scalars_;
};

}  // namespace

std::unique_ptr<QueueProtocol> make_redis_streams() { return std::make_unique<RedisStreams>(); }

}  // namespace stockade::bench
