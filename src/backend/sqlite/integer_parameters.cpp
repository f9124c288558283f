#include "backend/sqlite/integer_parameters.h"

#include <vector>

namespace stockade::backend::sqlite {
namespace {

struct Instruction {
  std::string opcode;
  int p1, p2, p3;
  std::string p4;
};

// Whether the first thing done with register `target`, by the instructions that follow its loading, is to
// make a number of it.
bool becomes_number(std::span<const Instruction> following, int target) {
  for (const Instruction& next : following) {
    if (next.opcode == "SeekRowid") return next.p3 == target;
    if (next.opcode == "Affinity") {
      const auto offset = static_cast<size_t>(target - next.p1);
      // The codes of NUMERIC and INTEGER affinity.
      return offset < next.p4.size() && (next.p4[offset] == 'C' || next.p4[offset] == 'D');
    }
    if (next.opcode != "IsNull" && next.opcode != "Variable") break;
  }
  return false;
}

}  // namespace

std::optional<uint64_t> find_integer_parameters(Database& database, const std::string& sql) {
  const auto explained = database.compile("explain " + sql);
  if (!explained) return std::nullopt;
  sqlite3_stmt* statement = explained->get();
  std::vector<Instruction> program;
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    program.push_back({.opcode = std::string(column_text(statement, 1)),
                       .p1 = sqlite3_column_int(statement, 2),
                       .p2 = sqlite3_column_int(statement, 3),
                       .p3 = sqlite3_column_int(statement, 4),
                       .p4 = std::string(column_text(statement, 5))});
  }
  if (code != SQLITE_DONE) return std::nullopt;

  uint64_t as_number = 0;
  uint64_t otherwise = 0;
  for (size_t at = 0; at < program.size(); ++at) {
    if (program[at].opcode != "Variable") continue;
    const size_t index = value_index(statement, program[at].p1);
    if (index >= 64) continue;
    (becomes_number(std::span(program).subspan(at + 1), program[at].p2) ? as_number : otherwise) |=
        uint64_t{1} << index;
  }
  return as_number & ~otherwise;
}

}  // namespace stockade::backend::sqlite
