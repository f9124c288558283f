#include "backend/sql/reply.h"

#include <tuple>
#include <utility>

#include "net/error_reply.h"

namespace stockade::backend {
namespace {

std::pair<int, std::string_view> status_and_summary(SqlVerdict verdict) {
  switch (verdict) {
    case SqlVerdict::bad_value:
      return {400, "a value is not valid"};
    case SqlVerdict::broken_constraint:
      return {400, "a value breaks a constraint"};
    case SqlVerdict::conflict:
      return {409, "the request conflicts with existing data"};
    case SqlVerdict::rejected:
      return {400, "the database rejected the request"};
    case SqlVerdict::forbidden:
      return {403, "the database does not allow this"};
    case SqlVerdict::not_found:
      return {404, "not found"};
    case SqlVerdict::failed:
      return {500, "the database could not run this route"};
    case SqlVerdict::too_large:
      return {500, "the result is too large"};
    case SqlVerdict::busy:
      return {503, "the database is busy"};
    case SqlVerdict::unavailable:
      return {503, "the database is unavailable"};
    case SqlVerdict::timed_out:
      return {504, "the database took too long"};
  }
  std::unreachable();
}

}  // namespace

SqlError make_sql_error(SqlFault fault, SqlVerdict verdict, std::string code, std::string message) {
  const auto [status, summary] = status_and_summary(verdict);
  return {.fault = fault,
          .code = std::move(code),
          .message = std::move(message),
          .outcome = verdict == SqlVerdict::timed_out ? Outcome::timeout : Outcome::ok,
          .status = status,
          .summary = summary};
}

bool has_verdict(const SqlError& error, SqlVerdict verdict) {
  return error.summary == status_and_summary(verdict).second;
}

void set_verdict(SqlError& error, SqlVerdict verdict) {
  std::tie(error.status, error.summary) = status_and_summary(verdict);
}

SqlReply error_reply(int status, std::string_view summary) {
  return {.kind = status < 500 ? SqlReply::Kind::request_error : SqlReply::Kind::backend_error,
          .status = status,
          .body = net::error_body(summary)};
}

SqlReply invalid_parameter_reply(std::string_view name) {
  return error_reply(400, fmt::format("the value of '{}' is not valid", name));
}

SqlReply refusal_reply(Refusal refusal) {
  SqlReply reply = error_reply(503, describe(refusal));
  reply.kind = SqlReply::Kind::refused;
  reply.refusal = refusal;
  return reply;
}

SqlError too_large_error(const SqlRouteSettings& route) {
  return make_sql_error(
      SqlFault::setup, SqlVerdict::too_large, "",
      fmt::format("a result is larger than {}", base::format_bytes(route.max_result_bytes)));
}

std::string* ReplyBuilder::next_row() {
  constexpr size_t usual_row_bytes = 200;
  if (body_.empty()) body_.reserve(usual_row_bytes);
  if (route_->returns == Returns::one) return body_.empty() ? &body_ : nullptr;
  body_ += body_.empty() ? '[' : ',';
  return &body_;
}

SqlReply ReplyBuilder::finish(bool has_columns, uint64_t changed) && {
  const bool one = route_->returns == Returns::one;
  if (!has_columns && (changed > 0 || !one)) return {.status = 204};
  if (one && body_.empty()) return {.status = 404, .body = net::error_body("not found")};
  if (!one) body_ += body_.empty() ? "[]" : "]";
  return {.body = std::move(body_)};
}

}  // namespace stockade::backend
