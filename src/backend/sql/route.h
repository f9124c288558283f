#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/budget.h"
#include "backend/sql/value.h"
#include "base/error.h"
#include "base/text.h"

namespace stockade::backend {

enum class Returns { many, one };

struct SqlRouteSettings {
  std::string name;  // For logs: "GET /users/{id}".
  std::string sql;
  std::vector<std::string> params;  // The names of $1, $2..., for error messages.
  bool read_only = true;
  Returns returns = Returns::many;
  bool batch = true;  // Writes are never batched.
  size_t max_result_bytes = 16 * base::mib;

  bool operator==(const SqlRouteSettings&) const = default;
};

struct SqlReply {
  enum class Kind {
    answer,         // 200; 404 when `returns = "one"` finds no row; 204 for a write that returns no columns.
    request_error,  // 4xx: these values are at fault, and the backend is well.
    backend_error,  // 5xx: a stale answer may stand in. A write may have been applied all the same.
    refused,        // 503: the budget gave no permit, and nothing was run. See `refusal`.
    types_changed,  // A read's values were canonicalized for obsolete types. Start again from the request.
  };

  Kind kind = Kind::answer;
  int status = 200;
  // JSON, or empty with a 204. An error is {"error":"..."}, and holds no SQL, values or connection details.
  std::string body;
  Refusal refusal = Refusal::closed;
};

// Whether simultaneous calls of a read with equal values have equal results.
enum class Determinism { unknown, is_stable, is_volatile };

struct SqlCallOptions {
  RequestClass request_class;
  // If given, it is set before the first byte of the statement goes to the database.
  std::shared_ptr<std::atomic<bool>> started;
  bool has_stale_fallback = false;  // Then it does not wait for a database that is restarting.
};

// One statement, ready to be called with values. Thread-safe. It keeps its backend alive, and calls that are
// under way finish even if it is destroyed.
class SqlRoute {
 public:
  using Callback = std::move_only_function<void(SqlReply)>;

  virtual ~SqlRoute() = default;

  // Rewrites `value`, meant for parameter `index` (from 0), so that values which the database cannot tell
  // apart are equal: "007" becomes "7" for an integer, and stays as it is for a text. It takes no lock, and
  // changes nothing until the backend has been reached once. Key a cache by `kind`, `text` and
  // `type_version`.
  virtual void canonicalize(size_t index, SqlValue& value) const = 0;

  // As of the latest analysis, which precedes the first reply with a result. It takes no lock.
  virtual Determinism get_determinism() const = 0;

  // From `loop`, with one value for each of `params`. It takes its own permit. `done` runs exactly once, on
  // `loop`, never inside this call.
  virtual Ticket call(std::vector<SqlValue> values, Priority priority, net::Loop& loop, Callback done,
                      SqlCallOptions options = {}) = 0;

  // Has the live backend examine the statement, without running it. On success, says in a few words how the
  // route will be run. It blocks, so call it from no loop.
  virtual base::Result<std::string> check() = 0;
};

}  // namespace stockade::backend
