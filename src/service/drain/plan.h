#pragma once

#include <expected>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/sql/transaction.h"
#include "base/json_reader.h"
#include "service/drain/catalog.h"
#include "service/drain/delivery.h"
#include "service/drain/settings.h"

namespace stockade::drain {

// One message as values for the database.
struct Row {
  struct Cell {
    size_t column = 0;
    backend::SqlValue value;
  };
  std::vector<Cell> cells;  // By rising column.
};

// How messages become statements, for the schema as it was when the plan was made. Immutable.
class Plan {
 public:
  virtual ~Plan() = default;

  virtual std::expected<Row, DeliveryResult> encode(const Delivery& message,
                                                    base::JsonReader& reader) const = 0;
  virtual void add_statements(std::span<const Row* const> rows,
                              std::vector<backend::SqlStatement>& statements) const = 0;
  virtual bool has_statement_for_each_row() const = 0;
  // What Row::Cell::column indexes: the table's columns, or the statement's parameters.
  virtual std::span<const Column> get_columns() const = 0;
  // Null for a statement.
  virtual const Table* get_table() const { return nullptr; }
  // Statements that have the server look for the rows that fail, and end by listing their offsets. They are
  // to be rolled back. Empty if the server cannot do it.
  virtual std::vector<backend::SqlStatement> search(std::span<const Row* const> /*rows*/) const { return {}; }

  // For `check`.
  std::string summary;
  // Two plans with one version are the same plan.
  std::string version;
  // If set, a query for the version as it is now.
  std::optional<backend::SqlStatement> version_query;
};

using PlanRef = std::shared_ptr<const Plan>;
using EncodedRows = std::vector<std::expected<Row, DeliveryResult>>;  // One for each message of a batch.
using Part = std::vector<size_t>;                                     // Rising indexes into a batch.

inline std::vector<const Row*> rows_of(const EncodedRows& rows, std::span<const size_t> part) {
  std::vector<const Row*> chosen;
  chosen.reserve(part.size());
  for (const size_t index : part) chosen.push_back(&*rows[index]);
  return chosen;
}

// PostgreSQL says that a statement failed, but not for which row, and a statement costs it about as much as
// ten rows. So a search takes this many rows at a time, and then those of a statement that failed one by one.
inline constexpr size_t search_stride = 12;

// For `table`, and for `sql` with `params`.
backend::SqlResult<PlanRef> plan_table(const DrainSettings& settings, backend::BackendKind engine,
                                       backend::SqlTransaction& transaction);
backend::SqlResult<PlanRef> plan_statement(const DrainSettings& settings, backend::BackendKind engine,
                                           backend::SqlTransaction& transaction);

inline std::unexpected<DeliveryResult> bad_message(std::string cause) {
  return std::unexpected(DeliveryResult{.kind = DeliveryResult::invalid, .cause = std::move(cause)});
}

// For a cause that names no value, and that a migration could fix.
inline std::unexpected<DeliveryResult> schema_mismatch(const std::string& cause) {
  return std::unexpected(DeliveryResult{.kind = DeliveryResult::failed,
                                        .cause = cause,
                                        .summary = cause,
                                        .error_signature = cause,
                                        .is_retryable = true});
}

inline std::unexpected<backend::SqlError> setup_fault(std::string message) {
  return std::unexpected(backend::SqlError{.fault = backend::SqlFault::setup, .message = std::move(message)});
}

inline backend::SqlValue text_value(std::string text) {
  return {backend::SqlValue::Kind::text, std::move(text)};
}

// The members of a message's body.
inline std::expected<base::JsonValue, DeliveryResult> read_object(const Delivery& message,
                                                                  base::JsonReader& reader) {
  auto object = reader.read(message.body, 1);
  if (!object) return bad_message("the body is " + object.error().message);
  if (object->type != base::JsonValue::Type::object) return bad_message("the body is not a JSON object");
  return std::move(*object);
}

}  // namespace stockade::drain
