#include "service/drain/ledger.h"

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "service/drain/plan.h"

namespace stockade::drain {
namespace {

using backend::SqlStatement;

// Fits a signed column, with room for the open end of a range.
uint64_t to_key(uint64_t random_bits) { return random_bits >> 2; }

backend::SqlValue ids_json(Ledger::Messages messages) {
  std::string out;
  base::JsonWriter json(out);
  json.begin_array();
  for (const Delivery* message : messages) json.value(message->original_id);
  json.end_array();
  return text_value(std::move(out));
}

struct Range {
  uint64_t epoch;
  queue::Sequence first;
  queue::Sequence last;

  auto operator<=>(const Range&) const = default;
};

std::vector<Range> range_for_each(Ledger::Messages messages) {
  std::vector<Range> ranges;
  for (const Delivery* each : messages)
    ranges.push_back({to_key(each->origin.epoch), each->origin.sequence, each->origin.sequence});
  return ranges;
}

std::vector<Range> merged(std::vector<Range> singles) {
  std::ranges::sort(singles);
  std::vector<Range> ranges;
  for (const Range& single : singles) {
    if (!ranges.empty() && ranges.back().epoch == single.epoch && ranges.back().last + 1 == single.first) {
      ranges.back().last = single.last;
    } else {
      ranges.push_back(single);
    }
  }
  return ranges;
}

backend::SqlValue ranges_json(const std::vector<Range>& ranges) {
  std::string out;
  base::JsonWriter json(out);
  json.begin_array();
  for (const Range& range : ranges)
    json.begin_array().value(range.epoch).value(range.first).value(range.last).end_array();
  json.end_array();
  return text_value(std::move(out));
}

// The elements of the JSON array in $1, as `value`, with `key` counting from 0.
std::string_view elements(bool sqlite) {
  return sqlite
             ? "json_each($1)"
             : "(select value, ordinality - 1 as key from jsonb_array_elements($1::jsonb) with ordinality) e";
}

std::string_view id_in_element(bool sqlite) { return sqlite ? "value" : "value #>> '{}'"; }

// Recorded ranges never overlap, so only the last one to start before this one ends can reach it.
constexpr std::string_view element_is_recorded =
    "(select last_sequence from stockade_applied_ranges"
    " where epoch = cast(value ->> 0 as bigint) and first_sequence <= cast(value ->> 2 as bigint)"
    " order by first_sequence desc limit 1) >= cast(value ->> 1 as bigint)";

// Takes out the ranges that touch a neighbour. Only the rows that it returns are merged, so two drains may
// run it at once.
constexpr std::string_view delete_adjacent_ranges = R"(
  delete from stockade_applied_ranges where (epoch, first_sequence) in (
    select epoch, first_sequence from (
      select epoch, first_sequence, first_sequence - lag(last_sequence) over in_order as gap_before,
             lead(first_sequence) over in_order - last_sequence as gap_after
      from stockade_applied_ranges window in_order as (partition by epoch order by first_sequence)) ranges
    where gap_before = 1 or gap_after = 1 order by 1, 2 limit {})
  returning epoch, first_sequence, last_sequence)";

}  // namespace

Ledger::Ledger(const DrainSettings& settings, backend::BackendKind engine)
    : queue_(settings.queue),
      window_(std::chrono::ceil<std::chrono::seconds>(settings.dedup_window)),
      by_id_(settings.remote.has_value()),
      sqlite_(engine == backend::BackendKind::sqlite) {}

std::string_view Ledger::table() const { return by_id_ ? "stockade_applied_ids" : "stockade_applied_ranges"; }

std::vector<SqlStatement> Ledger::definition() const {
  const std::string_view time = sqlite_ ? "integer" : "timestamptz";
  if (by_id_) {
    return {{fmt::format("create table if not exists {} (message_id text{} not null, queue text not null, "
                         "expires_at {} not null, primary key (message_id, queue))",
                         table(), sqlite_ ? "" : " collate \"C\"", time)},
            {fmt::format("create index if not exists {0}_expiry on {0} (expires_at)", table())}};
  }
  // The epoch is made a range because GiST compares plain integers only with an extension.
  const std::string_view no_overlap =
      ", exclude using gist (int8range(epoch, epoch, '[]') with &&, "
      "int8range(first_sequence, last_sequence, '[]') with &&)";
  return {
      {fmt::format("create table if not exists {} (epoch bigint not null, first_sequence bigint not null, "
                   "last_sequence bigint not null, queue bigint not null, expires_at {} not null, "
                   "primary key (epoch, first_sequence){})",
                   table(), time, sqlite_ ? "" : no_overlap)}};
}

std::string Ledger::instructions(std::string_view role) const {
  std::string sql;
  for (const SqlStatement& statement : definition())
    base::append(sql, sql.empty() ? "" : " ", statement.sql, ';');
  if (!sqlite_) sql += fmt::format(" grant select, insert, delete on {} to {};", table(), role);
  return sql;
}

std::vector<SqlStatement> Ledger::trial() const {
  return {{fmt::format("insert into {0} select * from {0} where false", table())},
          {fmt::format("delete from {} where false", table())}};
}

std::string Ledger::from_now(std::chrono::seconds offset) const {
  return sqlite_ ? fmt::format("unixepoch() + {}", offset.count())
                 : fmt::format("now() + interval '{} seconds'", offset.count());
}

std::vector<SqlStatement> Ledger::register_source(const std::string& identity) const {
  const std::vector key{text_value(queue_), text_value(identity)};
  return {
      {fmt::format("delete from {} where message_id = $1 and queue = $2", table()), key},
      {fmt::format("insert into {} values ($1, $2, {}) on conflict do nothing", table(), from_now(window_)),
       key}};
}

SqlStatement Ledger::claim(Messages messages) const {
  if (by_id_) {
    return {fmt::format("insert into {} select {}, $2, {} from {}", table(), id_in_element(sqlite_),
                        from_now(window_), elements(sqlite_)),
            {ids_json(messages), text_value(queue_)}};
  }
  return insert_ranges(ranges_json(merged(range_for_each(messages))));
}

bool Ledger::is_claim_conflict(const backend::SqlError& error) {
  return error.code.starts_with("23") || error.code.starts_with("SQLITE_CONSTRAINT");
}

// Nothing reads a range's `queue` or `expires_at`, but existing tables require both.
SqlStatement Ledger::insert_ranges(backend::SqlValue ranges) const {
  // SQLite has no exclusion constraint, but it has one writer at a time: an overlap is made to break NOT
  // NULL.
  const std::string last = sqlite_ ? fmt::format("iif({}, null, value ->> 2)", element_is_recorded)
                                   : "cast(value ->> 2 as bigint)";
  return {fmt::format("insert into {} select cast(value ->> 0 as bigint), cast(value ->> 1 as bigint), {}, "
                      "0, {} from {}",
                      table(), last, from_now(0s), elements(sqlite_)),
          {std::move(ranges)}};
}

SqlStatement Ledger::find(Messages messages) const {
  if (by_id_) {
    return {fmt::format("select key from {} join {} on message_id = {} and queue = $2", elements(sqlite_),
                        table(), id_in_element(sqlite_)),
            {ids_json(messages), text_value(queue_)}};
  }
  return {fmt::format("select key from {} where {}", elements(sqlite_), element_is_recorded),
          {ranges_json(range_for_each(messages))}};
}

backend::SqlResult<uint64_t> Ledger::compact(backend::SqlTransaction& transaction, bool caught_up) const {
  return by_id_ ? prune_ids(transaction, caught_up) : merge_ranges(transaction);
}

// Only a queue's own drain knows whether its deletes are getting through. Any drain may delete a record that
// has outlasted the longest retention, so those of a drain that was removed do not stay for ever.
backend::SqlResult<uint64_t> Ledger::prune_ids(backend::SqlTransaction& transaction, bool caught_up) const {
  const auto sources = transaction.run_one(
      {fmt::format("select count(*) from {} where message_id = $1", table()), {text_value(queue_)}});
  if (!sources) return std::unexpected(sources.error());
  const bool is_only_source = sources->rows[0][0] == "1";
  const std::string retention_ago = from_now(-longest_remote_retention);
  const std::string rows = fmt::format(
      "select {} from {} where expires_at < {} and (queue = $1 or expires_at < {}) limit {}",
      sqlite_ ? "rowid" : "ctid", table(), caught_up && is_only_source ? from_now(0s) : retention_ago,
      retention_ago, max_compacted_rows);
  return transaction
      .run_one({sqlite_ ? fmt::format("delete from {} where rowid in ({})", table(), rows)
                        : fmt::format("delete from {} where ctid = any(array({}))", table(), rows),
                {text_value(queue_)}})
      .transform([](const backend::SqlRows& deleted) { return deleted.changed; });
}

// A delete and an insert, because the drain's role has no grant to update.
backend::SqlResult<uint64_t> Ledger::merge_ranges(backend::SqlTransaction& transaction) const {
  const auto deleted = transaction.run_one({fmt::format(delete_adjacent_ranges, max_compacted_rows)});
  if (!deleted) return std::unexpected(deleted.error());
  std::vector<Range> ranges;
  for (const auto& row : deleted->rows) {
    const auto get_number = [&](size_t column) {
      return base::parse_number<uint64_t>(row[column].value_or("")).value_or(0);
    };
    ranges.push_back({get_number(0), get_number(1), get_number(2)});
  }
  if (ranges.empty()) return 0;
  const auto inserted = transaction.run_one(insert_ranges(ranges_json(merged(std::move(ranges)))));
  if (!inserted) return std::unexpected(inserted.error());
  return deleted->rows.size();
}

}  // namespace stockade::drain
