#include "net/http_server.h"

#include "net/listener.h"

namespace stockade::net {

uint64_t Handler::admit_body(Exchange& /*exchange*/) { return 8 * base::mib; }

void Handler::refuse(Exchange exchange, int status, std::string_view reason) {
  exchange.respond_error(status, reason);
}

base::Result<std::unique_ptr<HttpServer>> HttpServer::listen(std::string name,
                                                             const ListenerSettings& settings,
                                                             SomeLoops loops, Handler& handler) {
  auto listener = std::make_shared<Listener>(std::move(name), settings, loops, handler);
  if (auto started = listener->start(); !started) return std::unexpected(started.error());
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(listener)));
}

HttpServer::HttpServer(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}

HttpServer::~HttpServer() {
  listener_->stop_accepting();
  listener_->close_connections();
}

Address HttpServer::address() const { return listener_->address; }

base::Result<> HttpServer::reload_certificate() { return listener_->load_certificate(); }

void HttpServer::begin_shutdown() { listener_->stop_accepting(); }

size_t HttpServer::connection_count() const { return listener_->connection_count(); }

void HttpServer::report(base::Report& report) const { listener_->report(report); }

}  // namespace stockade::net
