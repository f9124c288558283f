#include "floor/reads.h"

#include <algorithm>

#include "common/options.h"

namespace stockade::bench {

FloorReads::FloorReads(const std::string& url, const std::string& sql, size_t connections, size_t batch,
                       Poller& poller)
    : batch_(batch) {
  while (connections_.size() < connections) {
    PGconn* handle = PQconnectdb(url.c_str());
    PQclear(PQexec(handle, "set plan_cache_mode = force_generic_plan"));
    PQclear(PQprepare(handle, "", sql.c_str(), 0, nullptr));
    if (const std::string_view error = PQerrorMessage(handle); !error.empty())
      give_up("the query cannot be prepared", error);
    poller.add(PQsocket(handle), PQsocket(handle));
    connections_.push_back({handle});
  }
}

void FloorReads::take(int socket, std::string_view request) {
  base::take_until(request, ' ');
  const std::string_view path = base::take_until(request, ' ');
  waiting_.push_back({base::parse_number<int>(path.substr(path.rfind('/') + 1)).value_or(0), socket});
}

// A part of a batch goes only when the database has nothing else to do.
void FloorReads::send_batch() {
  const auto is_idle = [](const Connection& connection) { return connection.reads.empty(); };
  const auto idle = std::ranges::find_if(connections_, is_idle);
  if (waiting_.empty() || idle == connections_.end()) return;
  if (waiting_.size() < batch_ && !std::ranges::all_of(connections_, is_idle)) return;
  idle->reads.swap(waiting_);
  std::ranges::sort(idle->reads, {}, &Read::key);
  std::string keys = "{";
  for (const Read& read : idle->reads) base::append(keys, base::Digits(read.key), ',');
  keys.back() = '}';
  const char* const value = keys.c_str();
  PQsendQueryPrepared(idle->handle, "", 1, &value, nullptr, nullptr, 0);
}

bool FloorReads::take_results(int socket) {
  const auto connection =
      std::ranges::find(connections_, socket, [](const Connection& each) { return PQsocket(each.handle); });
  if (connection == connections_.end()) return false;
  if (PQconsumeInput(connection->handle) != 1) give_up("the database has gone");
  while (PQisBusy(connection->handle) == 0) {
    PGresult* rows = PQgetResult(connection->handle);
    if (rows == nullptr) {
      connection->reads.clear();
      break;
    }
    if (PQresultStatus(rows) != PGRES_TUPLES_OK) give_up("the query failed", PQresultErrorMessage(rows));
    answer(rows, connection->reads);
    PQclear(rows);
  }
  return true;
}

void FloorReads::answer(const PGresult* rows, const std::vector<Read>& reads) {
  for (int row = 0; row < PQntuples(rows); ++row) {
    body_.clear();
    for (int column = 0; column < PQnfields(rows); ++column)
      base::append(body_, '"', PQgetvalue(rows, row, column), '"');
    reply_.clear();
    base::append(reply_, "HTTP/1.1 200 OK\r\nContent-Length: ", base::Digits(body_.size()), "\r\n\r\n",
                 body_);
    const int key = base::parse_number<int>(PQgetvalue(rows, row, 0)).value_or(0);
    for (const Read& read : std::ranges::equal_range(reads, key, {}, &Read::key))
      send_all(read.client, reply_);
  }
}

}  // namespace stockade::bench
