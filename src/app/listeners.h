#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "net/http_server.h"

namespace stockade::app {

// The server's HTTP ports, by name.
class Listeners {
 public:
  base::Result<> open(const std::string& name, const net::ListenerSettings& settings, net::SomeLoops loops,
                      net::Handler& handler);

  // "http://127.0.0.1:8080"; empty if there is no such listener.
  std::string url(std::string_view name) const;

  // A reload cannot change a port that is open.
  base::Result<> check_unchanged(std::string_view name, const net::ListenerSettings& wanted) const;
  base::Result<> check_certificates() const;
  void reload_certificates();

  // Stops accepting on one port, and closes its connections as they are answered.
  void begin_shutdown(std::string_view name);
  size_t connection_count(std::string_view name) const;
  void close_all();

  // From any thread.
  void report(base::Report& report) const;

 private:
  struct Port {
    std::string name;
    net::ListenerSettings settings;
    std::unique_ptr<net::HttpServer> server;
  };

  const Port* find(std::string_view name) const;

  mutable std::mutex mutex_;  // Held to change ports_, and by report(), the one caller from another thread.
  std::vector<Port> ports_;
};

}  // namespace stockade::app
