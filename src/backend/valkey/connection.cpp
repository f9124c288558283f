#include "backend/valkey/connection.h"

#include <hiredis/hiredis.h>

#include <array>
#include <utility>

#include "backend/background.h"
#include "base/random.h"
#include "base/text.h"

namespace stockade::valkey {
namespace {

constexpr base::Duration watch_interval = 250ms;
constexpr base::Duration longest_silence = 1s;
// A large command earns the time that it takes to send at this speed.
constexpr double slowest_bytes_per_second = 10e6;

Reply copy_reply(const redisReply& raw) {
  Reply reply{.number = raw.integer};
  if (raw.str != nullptr) reply.text.assign(raw.str, raw.len);
  reply.items.reserve(raw.elements);
  for (const redisReply* item : std::span(raw.element, raw.elements))
    reply.items.push_back(copy_reply(*item));
  return reply;
}

std::string run_id_in(std::string_view info) {
  while (!info.empty()) {
    std::string_view line = base::take_until(info, '\n');
    if (base::take_until(line, ':') == "run_id") return std::string(base::trim(line));
  }
  return {};
}

// The server quotes the arguments of a command that it does not know, and they may be a password.
std::string_view without_arguments(std::string_view error) {
  return error.substr(0, error.find(", with args"));
}

}  // namespace

const Reply& Reply::operator[](size_t index) const {
  static const Reply absent;
  return index < items.size() ? items[index] : absent;
}

Connection::Connection(net::Loop& loop, Endpoint endpoint, Events events)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      events_(std::move(events)),
      timer_(loop, [this] { socket_ ? watch() : look_up(); }),
      reader_(nullptr, redisReaderFree) {
  look_up();
}

Connection::~Connection() { *open_ = false; }

void Connection::close() {
  *open_ = false;
  fail("the server is stopping");
  timer_.cancel();
}

void Connection::look_up() {
  backend::run_blocking([this, open = open_, &loop = loop_, host = endpoint_.host, port = endpoint_.port] {
    loop.post([this, open, addresses = net::resolve(host, port)] {
      if (*open) connect(addresses);
    });
  });
}

void Connection::connect(const base::Result<std::vector<net::Address>>& addresses) {
  if (!addresses) return fail(addresses.error().message);
  if (endpoint_.tls && !tls_) {
    auto context = net::make_client_context({});
    if (!context) return fail(context.error().message);
    tls_ = std::move(*context);
  }
  auto socket = net::Socket::connect(loop_, (*addresses)[attempts_++ % addresses->size()], *this);
  if (!socket) return fail(socket.error().message);
  socket_ = std::move(*socket);
  if (tls_) socket_->connect_tls(tls_, endpoint_.host);
  reader_.reset(redisReaderCreate());
  timer_.start(watch_interval);
  greet();
}

void Connection::greet() {
  if (!endpoint_.user.empty()) {
    send({"AUTH", endpoint_.user, endpoint_.password}, nullptr);
  } else if (!endpoint_.password.empty()) {
    send({"AUTH", endpoint_.password}, nullptr);
  }
  if (endpoint_.database != 0) send({"SELECT", std::to_string(endpoint_.database)}, nullptr);
  const bool subscribes = !events_.channel.empty();
  send({subscribes ? "SUBSCRIBE" : "INFO", subscribes ? std::string_view(events_.channel) : "server"},
       [this](std::optional<Reply> reply) {
         if (!reply) return;
         server_id_ = run_id_in(reply->text);
         ready_ = true;
         if (events_.on_ready) events_.on_ready();
       });
}

void Connection::run(std::string_view script, std::span<const std::string> keys,
                     std::span<const std::string> arguments, Done done) {
  if (!ready_) return done ? done(std::nullopt) : void();
  const auto [known, is_new] = script_digests_.try_emplace(script.data());
  if (is_new) {
    send({"SCRIPT", "LOAD", script}, [this, script](std::optional<Reply> reply) {
      if (reply) script_digests_[script.data()] = std::move(reply->text);
    });
  }
  const std::string& digest = known->second;
  const std::string key_count = std::to_string(keys.size());
  std::vector<std::string_view> words{digest.empty() ? "EVAL" : "EVALSHA", digest.empty() ? script : digest,
                                      key_count};
  words.append_range(keys);
  words.append_range(arguments);
  send(words, std::move(done));
}

void Connection::send(const std::vector<std::string_view>& words, Done done) {
  const size_t before = output_.size();
  const auto append_count = [&](char mark, size_t count) {
    output_ += mark;
    base::append_number(output_, count);
    output_ += "\r\n";
  };
  append_count('*', words.size());
  for (const std::string_view word : words) {
    append_count('$', word.size());
    base::append(output_, word, "\r\n");
  }
  if (pending_.empty()) quiet_since_ = base::now();
  pending_.push_back({std::move(done), output_.size() - before});
  unanswered_bytes_ += pending_.back().bytes;
  ++commands_;
  if (before > 0) return;
  // All that is sent in one turn of the loop shares a write.
  loop_.post([this, open = open_] {
    if (*open) flush();
  });
}

void Connection::flush() {
  while (socket_ && written_ < output_.size()) {
    const auto count = socket_->write(std::string_view(output_).substr(written_));
    if (!count) return fail(socket_->failure());
    if (*count == 0) break;
    written_ += *count;
  }
  if (written_ < output_.size() / 2) return;
  output_.erase(0, std::exchange(written_, 0));
  if (output_.empty() && output_.capacity() > base::mib) output_.shrink_to_fit();
}

void Connection::on_socket_ready() {
  flush();
  thread_local std::array<char, 64 * base::kib> buffer;
  while (socket_) {
    const auto count = socket_->read(buffer);
    if (!count) return fail(socket_->failure());
    if (*count == 0) return;
    quiet_since_ = base::now();
    redisReaderFeed(reader_.get(), buffer.data(), *count);
    take_replies();
  }
}

void Connection::take_replies() {
  while (socket_) {
    void* object = nullptr;
    if (redisReaderGetReply(reader_.get(), &object) != REDIS_OK)
      return fail("it does not speak as Valkey does");
    if (object == nullptr) return;
    std::unique_ptr<redisReply, void (*)(void*)> raw(static_cast<redisReply*>(object), freeReplyObject);
    Reply reply = copy_reply(*raw);
    if (raw->type == REDIS_REPLY_ERROR)
      return fail(fmt::format("it answered {}", without_arguments(reply.text)));
    raw.reset();  // It may hold a large body, which the callback is about to copy again.
    if (events_.on_message && reply[0].text == "message") {
      events_.on_message(reply[2].text);
      continue;
    }
    if (pending_.empty()) return fail("it answered more than it was asked");
    Pending answered = std::move(pending_.front());
    pending_.pop_front();
    unanswered_bytes_ -= answered.bytes;
    if (answered.done) answered.done(std::move(reply));
  }
}

void Connection::watch() {
  timer_.start(watch_interval);
  const base::Duration allowed =
      longest_silence + base::from_seconds(static_cast<double>(unanswered_bytes_) / slowest_bytes_per_second);
  if (base::now() - quiet_since_ < allowed) return;
  if (!pending_.empty()) return fail("it did not answer in time");
  send({"PING"}, nullptr);
}

void Connection::fail(std::string why) {
  problem_ = why.empty() ? "it closed the connection" : std::move(why);
  ready_ = false;
  socket_.reset();
  reader_.reset();
  output_ = {};
  written_ = unanswered_bytes_ = 0;
  script_digests_.clear();
  timer_.start(base::thread_random().between(100ms, 300ms));
  for (Pending& pending : std::exchange(pending_, {})) {
    if (pending.done) pending.done(std::nullopt);
  }
}

}  // namespace stockade::valkey
