#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "backend/postgres/connect.h"
#include "backend/postgres/oids.h"

namespace stockade::journal {

// An expression that makes its transaction's commit wait for the disk, whatever the server's default.
inline constexpr std::string_view commit_durably =
    "set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), "
    "true)";

// A parameter in PostgreSQL's binary form.
class Value {
 public:
  static Value bigint(uint64_t number);
  static Value text(std::string_view text) { return {backend::postgres::text_oid, std::string(text)}; }
  static Value bigints() { return array(backend::postgres::int8_oid, backend::postgres::int8_array_oid); }
  static Value blobs() { return array(backend::postgres::bytea_oid, backend::postgres::bytea_array_oid); }

  // To an array of the matching type.
  void add(uint64_t number);
  void add(std::string_view bytes);

 private:
  friend class PostgresSession;

  Value(Oid type, std::string bytes) : type_(type), bytes_(std::move(bytes)) {}
  static Value array(Oid element, Oid type);

  Oid type_;
  std::string bytes_;
  uint32_t length_ = 0;
};

class Rows {
 public:
  explicit Rows(backend::postgres::ResultHandle result) : result_(std::move(result)) {}

  int size() const { return PQntuples(result_.get()); }
  // Of a bigint. Null is 0.
  uint64_t number(int row, int column) const;
  std::string_view bytes(int row, int column) const;

 private:
  backend::postgres::ResultHandle result_;
};

// A blocking connection, opened when it is needed and closed after any failure. Statements are unnamed and
// rely on no session state, so a pooler may sit in between. Not thread-safe.
class PostgresSession {
 public:
  explicit PostgresSession(std::string url) : url_(std::move(url)) {}

  base::Result<> connect();
  base::Result<Rows> run(const std::string& sql, std::initializer_list<const Value*> values = {},
                         base::Duration timeout = 30s);

 private:
  base::Result<Rows> await_result(base::Instant deadline);

  const std::string url_;
  backend::postgres::Handle handle_;
};

}  // namespace stockade::journal
