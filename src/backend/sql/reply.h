#pragma once

#include <string>
#include <string_view>

#include "backend/sql/error.h"
#include "backend/sql/route.h"

namespace stockade::backend {

// What a client may be told of a failure.
enum class SqlVerdict {
  bad_value,
  broken_constraint,
  conflict,
  rejected,
  forbidden,
  not_found,
  failed,
  too_large,
  busy,
  unavailable,
  timed_out,
};

SqlError make_sql_error(SqlFault fault, SqlVerdict verdict, std::string code, std::string message);
bool has_verdict(const SqlError& error, SqlVerdict verdict);
// Changes only what a client is told.
void set_verdict(SqlError& error, SqlVerdict verdict);

SqlReply error_reply(int status, std::string_view summary);
inline SqlReply error_reply(const SqlError& error) { return error_reply(error.status, error.summary); }
SqlReply invalid_parameter_reply(std::string_view name);
SqlReply refusal_reply(Refusal refusal);
inline SqlReply make_types_changed_reply() { return {.kind = SqlReply::Kind::types_changed, .status = 503}; }
SqlError too_large_error(const SqlRouteSettings& route);

// Gathers one request's rows into its reply.
class ReplyBuilder {
 public:
  explicit ReplyBuilder(const SqlRouteSettings& route) : route_(&route) {}

  // Where to append the next row's object; null if the route wants no more.
  std::string* next_row();

  bool too_large() const { return body_.size() > route_->max_result_bytes; }

  // `changed` counts only for a statement without columns.
  SqlReply finish(bool has_columns, uint64_t changed) &&;

 private:
  const SqlRouteSettings* route_;
  std::string body_;
};

}  // namespace stockade::backend
