#include "journal/postgres_catalog.h"

#include <utility>

#include "journal/checksum.h"
#include "journal/postgres_journal.h"

namespace stockade::journal {
namespace {

constexpr size_t copy_step_bytes = 8 * base::mib;

// Runs `change`, which returns a row for each queue that it changed, and raises the version if there is one.
// A crash must not take back a queue that was made, or a fencing number that was given out.
std::string rearranging(std::string_view change) {
  return fmt::format(R"(
    with changed as ({}), raised as (
      update stockade_queues.store set catalog_version = catalog_version + 1
      where (select count(*) from changed) > 0 returning {})
    select * from changed)",
                     change, commit_durably);
}

Value array_of(const std::vector<uint64_t>& numbers) {
  Value array = Value::bigints();
  for (const uint64_t number : numbers) array.add(number);
  return array;
}

base::Result<> without_rows(const base::Result<Rows>& rows) {
  if (!rows) return std::unexpected(rows.error());
  return {};
}

base::Result<> copy_rows(Journal& source, Journal& target, uint64_t identity, uint64_t& bytes) {
  std::vector<queue::Changes> batch;
  size_t batch_bytes = 0;
  auto copied = source.read_log(identity, [&](uint64_t position, std::string_view records) -> base::Result<> {
    batch.push_back({.identity = identity, .position = position, .records = std::string(records)});
    bytes += records.size();
    batch_bytes += records.size();
    if (batch_bytes < copy_step_bytes) return {};
    batch_bytes = 0;
    return target.commit(std::exchange(batch, {}));
  });
  if (copied) copied = target.commit(batch);
  for (uint64_t next = 0; copied;) {
    auto segments = source.read_segments(identity, next, copy_step_bytes);
    if (!segments) return std::unexpected(segments.error());
    if (segments->empty()) break;
    next = segments->back().number + 1;
    for (const queue::Segment& segment : *segments) bytes += segment.bytes->size();
    batch = {{.identity = identity, .segments = std::move(*segments)}};
    copied = target.commit(batch);
  }
  return copied;
}

}  // namespace

base::Result<bool> PostgresCatalog::renew_lease(std::string_view address, base::Duration length) {
  const std::array values{Value::text(address), Value::bigint(length / 1ms)};
  const auto rows = session_.run(R"(
    with forgotten as (
      delete from stockade_queues.nodes where id in (
        select id from stockade_queues.nodes where expires_at < now() - interval '1 hour' and id <> $1 for update skip locked))
    insert into stockade_queues.nodes select $1, $2, now() + $3 * interval '1 millisecond'
    where not exists (
      select from stockade_queues.nodes where id <> $1 and expires_at > now() and '' in (address, $2))
    on conflict (id) do update set expires_at = greatest(nodes.expires_at, excluded.expires_at) returning 1)",
                                 {&self_, &values[0], &values[1]}, length);
  if (!rows) return std::unexpected(rows.error());
  return rows->size() > 0;
}

base::Result<std::string> PostgresCatalog::read_lease_expiry() {
  const auto rows = session_.run(
      "select coalesce(max(expires_at)::text, '') from stockade_queues.nodes where id <> $1", {&self_}, 5s);
  if (!rows) return std::unexpected(rows.error());
  return std::string(rows->bytes(0, 0));
}

base::Result<> PostgresCatalog::leave() {
  return without_rows(session_.run("delete from stockade_queues.nodes where id = $1", {&self_}, 2s));
}

base::Result<Membership> PostgresCatalog::read_membership() {
  const auto rows = session_.run(
      "select catalog_version, id, address from stockade_queues.store left join stockade_queues.nodes on "
      "expires_at > now()",
      {}, 5s);
  if (!rows) return std::unexpected(rows.error());
  Membership membership;
  for (int row = 0; row < rows->size(); ++row) {
    membership.catalog_version = rows->number(row, 0);
    if (rows->number(row, 1) != 0) membership.addresses[rows->number(row, 1)] = rows->bytes(row, 2);
  }
  return membership;
}

base::Result<Catalog> PostgresCatalog::read_catalog() {
  const auto rows = session_.run("select name, identity, companions, owner from stockade_queues.queues");
  if (!rows) return std::unexpected(rows.error());
  Catalog catalog;
  for (int row = 0; row < rows->size(); ++row) {
    catalog.emplace(rows->bytes(row, 0), CatalogEntry{rows->number(row, 1), std::string(rows->bytes(row, 2)),
                                                      rows->number(row, 3)});
  }
  return catalog;
}

base::Result<size_t> PostgresCatalog::create(const std::vector<queue::Definition>& definitions) {
  Value identities = Value::bigints();
  Value checksums = Value::bigints();
  Value blobs = Value::blobs();
  Value names = Value::blobs();
  Value companions = Value::blobs();
  for (const queue::Definition& definition : definitions) {
    const std::string bytes = queue::encode_definition(definition);
    identities.add(definition.identity);
    checksums.add(checksum(definition.identity, bytes));
    blobs.add(bytes);
    names.add(definition.name);
    companions.add(definition.companions());
  }
  // In the order of their names, so that two nodes which make the same queues cannot deadlock.
  const auto rows = session_.run(rearranging(R"(
      insert into stockade_queues.queues
      select identity, checksum, bytes, encode(name, 'escape'), encode(companions, 'escape')
      from unnest($1, $2, $3, $4, $5) as wanted (identity, checksum, bytes, name, companions) order by name
      on conflict do nothing returning 1)"),
                                 {&identities, &checksums, &blobs, &names, &companions});
  if (!rows) return std::unexpected(rows.error());
  return rows->size();
}

base::Result<std::vector<Claim>> PostgresCatalog::claim(const std::vector<uint64_t>& identities) {
  const Value wanted = array_of(identities);
  const auto rows = session_.run(rearranging(R"(
      update stockade_queues.queues set owner = $1, fence = fence + 1
      where identity = any($2) and not exists (
        select from stockade_queues.nodes where id = owner and id <> $1 and expires_at > now())
      returning identity, checksum, bytes, fence)"),
                                 {&self_, &wanted});
  if (!rows) return std::unexpected(rows.error());
  std::vector<Claim> claims;
  claims.reserve(rows->size());
  for (int row = 0; row < rows->size(); ++row) {
    claims.push_back({base::Result<std::string>(checked_bytes(*rows, row)), rows->number(row, 3)});
  }
  return claims;
}

base::Result<> PostgresCatalog::release(const std::vector<uint64_t>& identities) {
  const Value unwanted = array_of(identities);
  return without_rows(session_.run(
      rearranging(
          "update stockade_queues.queues set owner = 0 where owner = $1 and identity = any($2) returning 1"),
      {&self_, &unwanted}));
}

base::Result<Copied> copy_to_postgres(Journal& source, const std::string& url) {
  const auto stored = source.read_definitions();
  if (!stored) return std::unexpected(stored.error());
  PostgresSession session(url);
  PostgresJournal target(session);
  PostgresCatalog catalog(session, 0);
  if (auto prepared = PostgresJournal::prepare(session); !prepared) return std::unexpected(prepared.error());
  if (auto begun = session.run("begin"); !begun) return std::unexpected(begun.error());

  Copied copied;
  for (const std::string& bytes : *stored) {
    const auto definition = queue::decode_definition(bytes);
    if (!definition) return base::fail("the store is damaged: a queue's definition is malformed");
    const auto made = catalog.create({*definition});
    if (!made) return std::unexpected(made.error());
    if (*made == 0)
      return base::fail("PostgreSQL already has a queue named {}, so nothing was copied", definition->name);
    if (auto rows = copy_rows(source, target, definition->identity, copied.bytes); !rows)
      return std::unexpected(rows.error());
    ++copied.queues;
  }
  if (auto done = session.run("commit", {}, 10min); !done) return std::unexpected(done.error());
  return copied;
}

}  // namespace stockade::journal
