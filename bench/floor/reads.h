#pragma once

#include <libpq-fe.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/sockets.h"

namespace stockade::bench {

// The least that a gateway can do for reads by key: all the keys that wait go in one prepared `= any($1)`,
// the cheapest form that PostgreSQL has, and an answer is its row's values in quotes.
class FloorReads {
 public:
  // `sql` takes an array of integers, and returns the key first. Every key must have a row.
  FloorReads(const std::string& url, const std::string& sql, size_t connections, size_t batch,
             Poller& poller);

  // Returns false if the socket is not one of the database's.
  bool take_results(int socket);
  void take(int socket, std::string_view request);
  void send_batch();

 private:
  struct Read {
    int key;
    int client;
  };

  struct Connection {
    PGconn* handle;
    std::vector<Read> reads;  // In progress, in order of key.
  };

  void answer(const PGresult* rows, const std::vector<Read>& reads);

  const size_t batch_;
  std::vector<Connection> connections_;
  std::vector<Read> waiting_;
  std::string body_;
  std::string reply_;
};

}  // namespace stockade::bench
