#pragma once

// What a drain asks a database about its tables and types.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/sql/transaction.h"
#include "backend/values/sql_type.h"

namespace stockade::drain {

struct Column {
  std::string name;
  std::shared_ptr<const backend::SqlType> type;  // It keeps alive the types that it refers to.
  // PostgreSQL: the type with no domain and no length, because a cast to either would cut a value short where
  // an assignment refuses it.
  std::string cast;
  bool has_default = true;  // False only if leaving the column out is sure to mean null.
  bool generated = false;
};

struct Table {
  std::string quoted_name;
  std::vector<Column> columns;
  std::string version;
  backend::SqlStatement version_query;
};

// `name` is as SQL has it, and may have a schema.
backend::SqlResult<Table> load_table(const std::string& name, backend::BackendKind engine,
                                     backend::SqlTransaction& transaction);

// A nameless column for each of PostgreSQL's type OIDs.
backend::SqlResult<std::vector<Column>> load_types(std::span<const uint32_t> oids,
                                                   backend::SqlTransaction& transaction);

Column make_sqlite_column(std::string_view declared_type);

// Text that differs between two definitions of a column's type if a value would be converted differently.
std::string get_type_signature(const Column& column);

std::string quote_identifier(std::string_view name);

}  // namespace stockade::drain
