#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "net/http_server.h"

namespace stockade::net {

class ServerConnection;

// Accepts on the first loop and hands each connection to the loop that has the fewest. One socket rather than
// SO_REUSEPORT, which would spread a few busy connections unevenly and let a second process share the port.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  // One loop's connections. All but `count` belongs to that loop.
  struct Shard {
    Loop& loop;
    std::atomic<size_t> count = 0;
    std::unordered_set<std::shared_ptr<ServerConnection>> connections;
    std::unique_ptr<Timer> sweep_timer;
  };

  Listener(std::string name, ListenerSettings settings, SomeLoops loops, Handler& handler);

  base::Result<> start();
  base::Result<> load_certificate();
  void stop_accepting();
  void close_connections();

  // Whether a request of `request_bytes`, of which `counted_bytes` are in `waiting_bytes` already, may wait.
  bool has_waiting_capacity(uint64_t request_bytes, uint64_t counted_bytes, bool is_read) const;

  size_t connection_count() const;
  void report(base::Report& report) const;

  const std::string name;
  const ListenerSettings settings;
  Handler& handler;
  Address address;
  std::atomic<bool> shutting_down = false;
  std::atomic<bool> handler_gone = false;
  std::atomic<uint64_t> malformed = 0;
  std::atomic<uint64_t> timed_out = 0;
  std::atomic<uint64_t> waiting_overflows = 0;
  // On its own cache line: every request reads the members above.
  alignas(64) std::atomic<uint64_t> waiting_bytes = 0;

 private:
  base::Result<> bind_socket();
  void accept_some();
  void turn_away(Descriptor client);
  void adopt(Shard& shard, Descriptor client, const Ip& peer);
  void sweep(Shard& shard);

  std::deque<Shard> shards_;

  // These belong to the first loop.
  Descriptor socket_;
  std::unique_ptr<Watcher> watcher_;
  std::unique_ptr<Timer> resume_timer_;
  int first_reserved_descriptor_ = 0;

  std::mutex tls_mutex_;
  TlsContext tls_;  // Guarded by tls_mutex_.

  std::atomic<uint64_t> accepted_ = 0;
  std::atomic<uint64_t> turned_away_ = 0;
};

}  // namespace stockade::net
