#include "net/exchange.h"

#include "net/error_reply.h"
#include "net/server_connection.h"

namespace stockade::net {

Exchange& Exchange::operator=(Exchange&& other) noexcept {
  const Exchange dropped(std::exchange(connection_, std::move(other.connection_)));
  return *this;
}

Exchange::~Exchange() {
  if (!connection_) return;
  Loop& home = loop();
  // The dropper may be a callback that the connection holds, or may be gone by the time the client leaves.
  if (Loop::current() == &home) connection_->forget_callbacks();
  home.post([connection = std::move(connection_)] { connection->abandon(); });
}

Loop& Exchange::loop() const { return connection_->loop(); }

const Request& Exchange::request() const { return connection_->request(); }

void Exchange::set_aside() { connection_->set_aside(); }

void Exchange::forget_headers() { connection_->forget_headers(); }

bool Exchange::client_left() const { return connection_->client_left(); }

bool Exchange::is_closed() const { return connection_->is_closed(); }

void Exchange::on_client_left(Task task) { connection_->on_client_left(std::move(task)); }

std::shared_ptr<void> Exchange::attach(std::shared_ptr<void> attachment) {
  return std::exchange(connection_->attachment, std::move(attachment));
}

void Exchange::exempt_spooled_body() { connection_->exempt_spooled_body(); }

void Exchange::make_connection_private() { connection_->make_private(); }

bool Exchange::is_connection_private() const { return connection_->is_private(); }

std::weak_ptr<const void> Exchange::get_connection_owner() const { return connection_; }

void Exchange::respond(const Reply& reply) { std::exchange(connection_, nullptr)->respond(reply); }

void Exchange::respond_error(int status, std::string_view message, std::string_view headers) {
  const std::string body = error_body(message);
  std::string lines;
  base::append(lines, json_content_type, "Cache-Control: no-store\r\n", headers);
  if (status == 503 && !headers.contains("Retry-After:")) append_retry_after(lines);
  respond({.status = status, .headers = lines, .body = body});
}

void Exchange::inform(int status, std::string_view headers) { connection_->inform(status, headers); }

void Exchange::begin_stream(const Reply& reply, std::optional<uint64_t> length) {
  connection_->begin_stream(reply, length);
}

bool Exchange::stream(std::string_view piece) { return connection_->stream(piece); }

void Exchange::on_drained(Task task) { connection_->on_drained(std::move(task)); }

void Exchange::end_stream() { std::exchange(connection_, nullptr)->end_stream(); }

UpgradedSocket Exchange::take_socket() { return std::exchange(connection_, nullptr)->take_socket(); }

}  // namespace stockade::net
