#pragma once

#include <map>
#include <string>
#include <vector>

#include "service/drain/plan.h"
#include "service/drain/sql_target.h"

namespace stockade::drain {

// Whether a transaction with fewer messages might get past `error`.
inline bool is_divisible(const backend::SqlError& error) {
  return error.fault != backend::SqlFault::outage && error.outcome != policy::Outcome::timeout;
}

// What `error` shows by itself. `body` is the message's, whose values are kept out of the summary.
DeliveryResult describe_sql_error(const backend::SqlError& error, std::string_view body);

// Classifies the error that one message met in a transaction of its own.
//
// An error code does not say whose fault it is: a unique violation may be a repeated key or a sequence that
// is behind its table. So a message is `invalid` only on proof, from the error's identifier fields, the
// catalog, and a conversion of its values that does not touch the table. The error's text is never read.
// It serves one batch, and its calls block.
class SqlErrorClassifier {
 public:
  SqlErrorClassifier(const SqlTarget& target, backend::Permit& permit) : target_(target), permit_(permit) {}

  DeliveryResult classify_error(const backend::SqlError& error, const Plan& plan, const Row& row,
                                const Delivery& message);

 private:
  enum class Finding : uint8_t { none, invalid, schema_mismatch };

  Finding examine_postgres_error(const backend::SqlError& error, const Plan& plan, const Row& row);
  Finding examine_sqlite_error(const backend::SqlError& error, const Plan& plan, const Row& row);
  bool is_constraint_on_supplied_columns(const backend::SqlError& error, const Plan& plan, const Row& row);
  bool is_value_rejected_by_type(const backend::SqlError& error, const Plan& plan, const Row& row);
  // Null if it fails. Each query runs once for each list of arguments.
  const backend::SqlRows* query_catalog(std::string_view sql, const std::vector<std::string>& arguments);

  const SqlTarget& target_;
  backend::Permit& permit_;
  std::map<std::pair<std::string_view, std::vector<std::string>>, backend::SqlRows> catalog_cache_;
};

}  // namespace stockade::drain
