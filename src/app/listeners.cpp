#include "app/listeners.h"

#include "base/log.h"

namespace stockade::app {

base::Result<> Listeners::open(const std::string& name, const net::ListenerSettings& settings,
                               net::SomeLoops loops, net::Handler& handler) {
  auto server = net::HttpServer::listen(name, settings, loops, handler);
  if (!server) return base::fail("[{}] {}", name, server.error().message);
  const std::lock_guard lock(mutex_);
  ports_.push_back({name, settings, std::move(*server)});
  base::log(base::LogLevel::info, "{} listening on {}", name, url(name));
  return {};
}

const Listeners::Port* Listeners::find(std::string_view name) const {
  const auto found = std::ranges::find(ports_, name, &Port::name);
  return found == ports_.end() ? nullptr : &*found;
}

std::string Listeners::url(std::string_view name) const {
  const Port* port = find(name);
  if (port == nullptr) return {};
  return fmt::format("{}://{}", port->settings.tls ? "https" : "http", port->server->address().text());
}

base::Result<> Listeners::check_unchanged(std::string_view name, const net::ListenerSettings& wanted) const {
  const Port* port = find(name);
  if (port == nullptr || port->settings == wanted) return {};
  return base::fail("[{}] changing a listener's address, TLS or limits takes a restart", name);
}

base::Result<> Listeners::check_certificates() const {
  for (const Port& port : ports_) {
    if (!port.settings.tls) continue;
    if (const auto context = net::make_server_context(*port.settings.tls); !context)
      return base::fail("[{}] {}", port.name, context.error().message);
  }
  return {};
}

void Listeners::reload_certificates() {
  for (const Port& port : ports_) {
    if (!port.settings.tls) continue;
    if (const auto reloaded = port.server->reload_certificate(); !reloaded)
      base::log(base::LogLevel::error, "{} keeps its certificate: {}", port.name, reloaded.error().message);
  }
}

void Listeners::begin_shutdown(std::string_view name) {
  if (const Port* port = find(name)) port->server->begin_shutdown();
}

size_t Listeners::connection_count(std::string_view name) const {
  const Port* port = find(name);
  return port != nullptr ? port->server->connection_count() : 0;
}

void Listeners::close_all() {
  // Closing waits for the loops, and one of them may be waiting in report(): close outside the lock.
  std::vector<Port> closing;
  const std::lock_guard lock(mutex_);
  closing.swap(ports_);
}

void Listeners::report(base::Report& report) const {
  const std::lock_guard lock(mutex_);
  for (const Port& port : ports_) port.server->report(report);
}

}  // namespace stockade::app
