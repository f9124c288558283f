#include "journal/postgres_session.h"

#include <poll.h>

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "base/text.h"

namespace stockade::journal {
namespace {

constexpr size_t array_length_offset = 12;

template <class Number>
std::string big_endian(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(std::byteswap(number));
  return {bytes.begin(), bytes.end()};
}

std::unexpected<base::Error> store_failure(std::string_view why) {
  return base::fail("queue store on PostgreSQL: {}", base::trim(base::take_until(why, '\n')));
}

}  // namespace

Value Value::bigint(uint64_t number) { return {backend::postgres::int8_oid, big_endian(number)}; }

// One dimension, no nulls, the element type, the length, and the first index.
Value Value::array(Oid element, Oid type) {
  std::string header;
  for (const uint32_t word : {1U, 0U, element, 0U, 1U}) header += big_endian(word);
  return {type, std::move(header)};
}

void Value::add(uint64_t number) { add(big_endian(number)); }

void Value::add(std::string_view bytes) {
  base::append(bytes_, big_endian(static_cast<uint32_t>(bytes.size())), bytes);
  bytes_.replace(array_length_offset, sizeof length_, big_endian(++length_));
}

std::string_view Rows::bytes(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<size_t>(PQgetlength(result_.get(), row, column))};
}

uint64_t Rows::number(int row, int column) const {
  uint64_t number = 0;
  for (const char byte : bytes(row, column)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

base::Result<> PostgresSession::connect() {
  // An idle connection has something to read only if the server has ended it.
  if (pollfd idle{PQsocket(handle_.get()), POLLIN, 0}; handle_ && poll(&idle, 1, 0) == 0) return {};
  handle_.reset();
  auto handle = backend::postgres::connect({.url = url_});
  if (!handle) return store_failure(handle.error().message);
  handle_ = std::move(*handle);
  PQsetnonblocking(handle_.get(), 1);
  return {};
}

base::Result<Rows> PostgresSession::run(const std::string& sql, std::initializer_list<const Value*> values,
                                        base::Duration timeout) {
  // Inside a transaction, a new connection would silently carry on outside it.
  if (!handle_ || PQtransactionStatus(handle_.get()) == PQTRANS_IDLE) {
    if (auto connected = connect(); !connected) return std::unexpected(connected.error());
  }
  std::vector<Oid> types;
  std::vector<const char*> bytes;
  std::vector<int> sizes;
  for (const Value* value : values) {
    types.push_back(value->type_);
    bytes.push_back(value->bytes_.data());
    sizes.push_back(static_cast<int>(value->bytes_.size()));
  }
  const std::vector<int> binary(values.size(), 1);
  const bool sent = PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()),
                                      types.data(), bytes.data(), sizes.data(), binary.data(), 1) == 1;
  auto rows = sent ? await_result(base::now() + timeout) : store_failure(PQerrorMessage(handle_.get()));
  if (!rows) handle_.reset();
  return rows;
}

// Reads on to the end, because the commit of a lone statement can fail after its result.
base::Result<Rows> PostgresSession::await_result(base::Instant deadline) {
  PGconn* connection = handle_.get();
  backend::postgres::ResultHandle last;
  while (true) {
    const int unsent = PQflush(connection);
    while (PQisBusy(connection) == 0) {
      backend::postgres::ResultHandle result(PQgetResult(connection));
      if (!result && last && PQstatus(connection) == CONNECTION_OK) return Rows(std::move(last));
      if (!result || PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
        const char* message = PQresultErrorField(result.get(), PG_DIAG_MESSAGE_PRIMARY);
        return store_failure(message != nullptr ? message : PQerrorMessage(connection));
      }
      last = std::move(result);
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - base::now()).count();
    pollfd ready{PQsocket(connection), static_cast<short>(unsent == 1 ? POLLIN | POLLOUT : POLLIN), 0};
    if (poll(&ready, 1, static_cast<int>(std::max<int64_t>(left, 0))) == 0)
      return store_failure("it did not answer in time");
    if (unsent < 0 || PQconsumeInput(connection) == 0) return store_failure(PQerrorMessage(connection));
  }
}

}  // namespace stockade::journal
