#pragma once

#include <string>
#include <vector>

#include "backend/postgres/types.h"

namespace stockade::backend::postgres {

// Appends a value's text form as JSON, as the server's to_json would. Doing it here keeps the work off the
// database, and numbers keep their digits.
void append_json_value(std::string& out, const Type& type, std::string_view text);

// Writes the rows of one statement as JSON objects.
class RowWriter {
 public:
  // `result` gives the columns, of which those before `first_column` are left out.
  RowWriter(const Types& types, const PGresult* result, int first_column);

  // False if the schema has changed, and a column is written as a string for want of its type.
  bool knows_all_types() const { return knows_all_types_; }

  void append(std::string& out, const PGresult* result, int row) const;

 private:
  struct Column {
    int index;
    std::string prefix;  // ,"name":
    const Type* type;
  };

  std::vector<Column> columns_;
  bool knows_all_types_ = true;
};

}  // namespace stockade::backend::postgres
