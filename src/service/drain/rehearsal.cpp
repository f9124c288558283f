#include "service/drain/rehearsal.h"

#include <algorithm>

#include "base/text.h"
#include "service/drain/sql_error_classifier.h"

namespace stockade::drain {

backend::SqlResult<Rehearsal::Sifted> Rehearsal::sift(std::span<const size_t> part, size_t most,
                                                      base::Instant deadline) const {
  if (most > 1) {
    auto found = search_on_server(part);
    if (!found) return std::unexpected(found.error());
    if (*found) return Sifted{std::move(**found), part.size()};
  }
  constexpr size_t steps_in_a_trip = 16;
  Sifted sifted;
  size_t& at = sifted.examined;
  size_t step = plan.has_statement_for_each_row() ? 1 : search_stride;
  const size_t usual_step = step;
  while (at < part.size() && sifted.suspects.size() < most) {
    if (!sifted.suspects.empty() && base::now() > deadline) break;
    const auto trip = part.subspan(at, std::min(step * steps_in_a_trip, part.size() - at));
    const auto failed = first_failure(trip, step);
    if (!failed) return std::unexpected(failed.error());
    if (!*failed) {
      at += trip.size();
      step = usual_step;
    } else if (step > 1) {
      at += **failed;
      step = 1;
    } else {
      sifted.suspects.push_back(trip[**failed]);
      at += **failed + 1;
      // Culprits that stand side by side are likely to have more behind them.
      if (**failed > 0) step = usual_step;
    }
  }
  return sifted;
}

backend::SqlResult<std::optional<Part>> Rehearsal::search_on_server(std::span<const size_t> part) const {
  const std::vector<backend::SqlStatement> statements = plan.search(rows_of(rows, part));
  if (statements.empty()) return std::optional<Part>();
  const auto transaction = database.begin(permit);
  if (!transaction) return std::unexpected(transaction.error());
  const auto results = (*transaction)->run(statements);
  if (!results) {
    const backend::SqlError& error = results.error();
    // The role may be denied PL/pgSQL, for one.
    if (is_divisible(error)) return std::optional<Part>();
    return std::unexpected(error);
  }
  Part suspects;
  for (const auto& row : results->back().rows) {
    const size_t offset = base::parse_number<size_t>(row[0].value_or("")).value_or(SIZE_MAX);
    if (offset < part.size()) suspects.push_back(part[offset]);
  }
  return suspects;
}

backend::SqlResult<std::optional<size_t>> Rehearsal::first_failure(std::span<const size_t> part,
                                                                   size_t step) const {
  std::vector<backend::SqlStatement> statements;
  std::vector<size_t> offsets;  // For each statement.
  for (size_t offset = 0; offset < part.size(); offset += step) {
    plan.add_statements(rows_of(rows, part.subspan(offset, std::min(step, part.size() - offset))),
                        statements);
    offsets.resize(statements.size(), offset);
  }
  const auto transaction = database.begin(permit);
  if (!transaction) return std::unexpected(transaction.error());
  const auto results = (*transaction)->run(statements);
  if (results) return std::optional<size_t>();
  const backend::SqlError& error = results.error();
  if (!is_divisible(error)) return std::unexpected(error);
  return offsets.at(error.statement);
}

}  // namespace stockade::drain
