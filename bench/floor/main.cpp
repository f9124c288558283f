// The least that a server on epoll can do. It parses nothing, and takes each read for one request.
//
//   bench_floor respond port= [status=] [bytes=] [cache_control=]   Also the origin of the HTTP rows.
//   bench_floor relay port= origin=                                 An origin connection for each client.
//   bench_floor collapse port= origin=                              One fetch, written to all who wait.
//   bench_floor reads port= url= sql= connections= batch=           Reads by key, batched for PostgreSQL.
//   bench_floor queue port= log=                                    Single messages, synced in groups.

#include <sys/socket.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/options.h"
#include "common/sockets.h"
#include "floor/queue.h"
#include "floor/reads.h"

namespace stockade::bench {
namespace {

// Calls `on_read(socket, bytes)`, with no bytes once the peer has gone and the socket is closed.
// `after_reads()` follows each round of events. A socket is left alone if `reads_itself(socket)` has read it.
[[noreturn]] void serve(const Options& options, Poller& poller, auto on_read, auto after_reads,
                        auto reads_itself) {
  const int listener = listen_on(options.number<uint16_t>("port"));
  poller.add(listener, listener);
  std::vector<char> buffer(256 * base::kib);
  while (true) {
    for (const epoll_event& event : poller.wait(-1)) {
      const int socket = static_cast<int>(event.data.u64);
      if (socket == listener) {
        const int client = ::accept(listener, nullptr, nullptr);
        poller.add(client, client);
        continue;
      }
      if (reads_itself(socket)) continue;
      const ssize_t count = ::recv(socket, buffer.data(), buffer.size(), 0);
      if (count <= 0) ::close(socket);
      on_read(socket, std::string_view(buffer.data(), std::max<ssize_t>(count, 0)));
    }
    after_reads();
  }
}

[[noreturn]] void serve(const Options& options, Poller& poller, auto on_read, auto after_reads) {
  serve(options, poller, on_read, after_reads, [](int) { return false; });
}

[[noreturn]] void serve(const Options& options, Poller& poller, auto on_read) {
  serve(options, poller, on_read, [] {});
}

// X-Served counts its answers, so that a benchmark can tell how many requests got past a cache.
[[noreturn]] void respond(const Options& options, Poller& poller) {
  const uint64_t bytes = options.number("bytes");
  std::string reply = fmt::format(
      "HTTP/1.1 {} OK\r\nContent-Type: text/plain\r\nCache-Control: {}\r\nContent-Length: {}\r\n"
      "X-Served: 000000000000\r\n\r\n",
      options.number("status", 200), options.text("cache_control", "no-store"), bytes);
  const size_t last_digit = reply.size() - 5;
  reply.append(bytes, 'x');
  serve(options, poller, [&](int socket, std::string_view request) {
    if (request.empty()) return;
    for (size_t at = last_digit; ++reply[at] > '9'; --at) reply[at] = '0';
    send_all(socket, reply);
  });
}

[[noreturn]] void relay(const Options& options, Poller& poller) {
  std::vector<int> partners(1 << 20);
  serve(options, poller, [&](int socket, std::string_view bytes) {
    int& partner = partners[socket];
    if (bytes.empty()) {
      if (partner == 0) return;
      ::shutdown(partner, SHUT_RDWR);
      partners[std::exchange(partner, 0)] = 0;
      return;
    }
    if (partner == 0) {
      partner = connect_to(options.number<uint16_t>("origin"));
      partners[partner] = socket;
      poller.add(partner, partner);
    }
    send_all(partner, bytes);
  });
}

[[noreturn]] void collapse(const Options& options, Poller& poller) {
  const int origin = connect_to(options.number<uint16_t>("origin"));
  poller.add(origin, origin);
  std::vector<int> waiters;
  serve(options, poller, [&](int socket, std::string_view bytes) {
    if (bytes.empty()) return;
    if (socket == origin) {
      for (const int waiter : std::exchange(waiters, {})) send_all(waiter, bytes);
      return;
    }
    if (waiters.empty()) send_all(origin, bytes);
    waiters.push_back(socket);
  });
}

[[noreturn]] void reads(const Options& options, Poller& poller) {
  FloorReads batches(std::string(options.text("url")), std::string(options.text("sql")),
                     options.number("connections"), options.number("batch"), poller);
  const auto take = [&](int socket, std::string_view request) {
    if (!request.empty()) batches.take(socket, request);
  };
  serve(
      options, poller, take, [&] { batches.send_batch(); },
      [&](int socket) { return batches.take_results(socket); });
}

[[noreturn]] void queue(const Options& options, Poller& poller) {
  FloorQueue messages{std::string(options.text("log"))};
  const auto take = [&](int socket, std::string_view request) {
    if (!request.empty()) messages.take(socket, request);
  };
  serve(options, poller, take, [&] { messages.commit(); });
}

}  // namespace
}  // namespace stockade::bench

int main(int count, char** arguments) {
  using namespace stockade::bench;
  const std::string_view mode = count > 1 ? arguments[1] : "";
  const Options options({arguments, arguments + count});
  Poller poller;
  if (mode == "respond") respond(options, poller);
  if (mode == "relay") relay(options, poller);
  if (mode == "collapse") collapse(options, poller);
  if (mode == "reads") reads(options, poller);
  if (mode == "queue") queue(options, poller);
  give_up("the mode must be respond, relay, collapse, reads or queue", mode);
}
