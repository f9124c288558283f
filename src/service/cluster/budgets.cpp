#include "service/cluster/budgets.h"

#include <array>

#include "policy/borrower.h"

namespace stockade::cluster {
namespace {

// A rate is lent in this many parts.
constexpr size_t rate_parts = 60'000;

// A pool is a hash with a field for each node. A node that falls silent stops counting as a member after a
// lease period, but what it held stays out for `overstay` more, because its operations may still be running.
//
// A pool that is new, or was written by another run of the server, may have forgotten leases, which stay
// dangerous until '#opens'. So each node remembers the pool's members, and reports them on its first call to
// a new pool. Before '#opens', nothing is lent during `rejoin` or while a reported member is missing. A node
// borrows only once every older member has acknowledged it, so any one survivor can name all that may hold a
// lease. The wait ends early if `max_nodes` nodes were all running at one moment, which leaves no other to
// hold any.
constexpr std::string_view lend_script = R"lua(
local node, server, turn = ARGV[1], ARGV[2], tonumber(ARGV[3])
local pool, floor, max_nodes = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local held, need, ask = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local lease, overstay, stay = tonumber(ARGV[10]), tonumber(ARGV[11]), tonumber(ARGV[12])
local rejoin, roster_time, known_roster = tonumber(ARGV[13]), tonumber(ARGV[14]), ARGV[15]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if redis.call('HGET', KEYS[1], '#server') ~= server then
  redis.call('DEL', KEYS[1])
  redis.call('HSET', KEYS[1], '#server', server, '#opens', now + lease + overstay)
end

local opens = tonumber(redis.call('HGET', KEYS[1], '#opens'))
local own = cjson.decode(redis.call('HGET', KEYS[1], node) or '{"missing": true, "turn": -1}')
if own.turn >= turn then return {0} end
local since = own.missing and now or own.since
if own.missing and now < opens then
  local placeholder = cjson.encode({missing = true, turn = -1, held = 0, since = 0, seen = 0, ends = 0, overstay = opens})
  for name in string.gmatch(known_roster, '%S+') do redis.call('HSETNX', KEYS[1], name, placeholder) end
end

local fields, members, needs, roster = redis.call('HGETALL', KEYS[1]), {node}, {[node] = need}, {}
local together, missing, acknowledged = 1, 0, true
for i = 1, #fields, 2 do
  local name = fields[i]
  if name ~= node and name ~= '#opens' and name ~= '#server' then
    local other = cjson.decode(fields[i + 1])
    if now >= other.ends + other.overstay or (other.missing and now >= opens) then
      redis.call('HDEL', KEYS[1], name)
    else
      pool = pool - other.held
      roster[#roster + 1] = name
      if other.missing then missing = missing + 1 end
      if other.since <= since and since <= other.seen then together = together + 1 end
      if now < other.ends then
        members[#members + 1] = name
        needs[name] = other.need
        if other.since <= since and (other.roster_time or other.seen) <= since then acknowledged = false end
      end
    end
  end
end
acknowledged = acknowledged or own.acknowledged or false
if now < opens and together >= max_nodes then
  opens, missing = 0, 0
  redis.call('HSET', KEYS[1], '#opens', 0)
end

local closed = now < opens and (missing > 0 or now < opens - overstay - lease + rejoin)
pool = pool - floor * math.max(0, #members - max_nodes)
local granted = (closed or not acknowledged) and 0 or math.max(0, math.min(ask, pool))
held = math.max(held, granted)
redis.call('HSET', KEYS[1], node, cjson.encode({turn = turn, held = held, need = need, since = since, seen = now,
                                                roster_time = roster_time, acknowledged = acknowledged,
                                                ends = now + stay, overstay = held > 0 and overstay or 0}))
table.sort(members)
local index, listed = 0, {}
for i, name in ipairs(members) do
  if name == node then index = i - 1 end
  listed[i] = needs[name]
end
return {granted, index, listed, now, table.concat(roster, ' '), missing}
)lua";

// Every forgotten lease has lapsed by then, and every node that can reach Valkey has reconnected.
constexpr std::chrono::milliseconds rejoin_period = lease_period + 2s;

size_t excess(size_t count, size_t over) { return count - std::min(count, over); }

// How long after its lease an operation may still be running. One of many steps, such as a download, is
// recalled after `timeout`. Its last step may take as long again, and then a grace period.
base::Duration overstay_of(const backend::BackendSettings& settings) {
  const base::Duration connecting =
      settings.kind == backend::BackendKind::postgres ? settings.connect_timeout : 0s;
  return connecting + 2 * settings.timeout + 6s;
}

}  // namespace

struct Budgets::Loan {
  enum class Of { permits, rate };

  policy::Partition partition() const {
    return {of == Of::rate ? rate_parts : settings.budget.max_concurrency, max_nodes};
  }

  size_t need(const backend::Budget::Status& status) const {
    // Work that waits for the circuit to close cannot use a lease, and another node may.
    if (status.circuit_open) return 0;
    if (of == Of::rate) return status.waiting > 0 ? rate_parts : 0;
    // A slow route leaves the last permit to the others, so work that waits needs one more than it counts.
    const size_t demand = status.in_use + status.waiting + (status.waiting > 0 ? 1 : 0);
    // More permits are no use while the working limit is what holds work back.
    const size_t usable = status.limit < status.ceiling ? status.limit + 1 : SIZE_MAX;
    return excess(std::min(demand, std::max(usable, status.in_use)), partition().floor);
  }

  void enforce() {
    const size_t borrowed = std::min(borrower.granted(), partition().pool);
    if (of == Of::permits) {
      return backend->budget().set_share(
          {partition().floor, borrowed, borrower.lapses_at(), borrower.lapses_at() + settings.timeout});
    }
    const size_t share = partition().floor + borrowed;
    if (std::exchange(enforced, share) == share) return;
    backend->budget().set_rate_share(static_cast<double>(share) / rate_parts);
  }

  Of of;
  std::string key;
  size_t max_nodes;
  backend::BackendSettings settings;
  std::shared_ptr<backend::Backend> backend;  // Null once a reload has ended the loan.
  policy::Borrower borrower;
  std::optional<size_t> enforced;  // Of a rate.
  bool asking = false;

  // From the latest reply: the other members' names, Valkey's time, and how many of them are missing.
  std::string roster;
  int64_t roster_time = 0;
  size_t missing_node_count = 0;
};

void Budgets::apply(std::span<const backend::BackendSettings> settings, const backend::Backends& backends) {
  auto previous = std::exchange(loans_, {});
  for (const backend::BackendSettings& wanted : settings) {
    for (const Loan::Of of : {Loan::Of::permits, Loan::Of::rate}) {
      if (of == Loan::Of::rate && wanted.budget.rate == 0) continue;
      const std::string key = link_.key(of == Loan::Of::rate ? "rate" : "permits", wanted.name);
      auto kept = previous.extract(key);
      const auto loan = kept ? kept.mapped() : std::make_shared<Loan>(of, key, link_.max_nodes);
      loan->settings = wanted;
      loan->backend = backends.find(wanted.name);
      loan->enforced.reset();
      loan->enforce();
      loans_.emplace(key, loan);
    }
  }
  for (const auto& [key, loan] : previous) loan->backend.reset();
}

void Budgets::tick(base::Instant now) {
  if (leaving_) return;
  for (const auto& [key, loan] : loans_) {
    loan->borrower.observe(loan->need(loan->backend->budget().status()), now);
    loan->enforce();
    if (!loan->asking && link_.control.ready()) renew(loan, now);
  }
}

void Budgets::renew(const std::shared_ptr<Loan>& loan, base::Instant now) {
  const policy::Partition partition = loan->partition();
  const bool of_permits = loan->of == Loan::Of::permits;
  const size_t used = of_permits ? excess(loan->backend->budget().status().in_use, partition.floor) : 0;
  const policy::Borrower::Request request = loan->borrower.request(partition.pool, used, now);
  if (!leaving_ && !loan->borrower.is_due(request, now)) return;
  loan->borrower.on_sent(request, now);
  loan->asking = true;

  using std::to_string;
  const auto overstay =
      std::chrono::ceil<std::chrono::milliseconds>(of_permits ? overstay_of(loan->settings) : 0s);
  // The count of commands serves as a turn, by which a request that was delayed on an old connection is
  // known.
  const std::array arguments{link_.node,
                             link_.control.server_id(),
                             to_string(link_.control.commands()),
                             to_string(partition.pool),
                             to_string(partition.floor),
                             to_string(link_.max_nodes),
                             to_string(request.held),
                             to_string(request.need),
                             to_string(request.ask),
                             to_string(lease_period.count()),
                             to_string(overstay.count()),
                             to_string(leaving_ ? 0 : lease_period.count()),
                             to_string(rejoin_period.count()),
                             to_string(loan->roster_time),
                             loan->roster};
  link_.control.run(lend_script, {&loan->key, 1}, arguments, [loan](std::optional<valkey::Reply> reply) {
    loan->asking = false;
    if (!reply || !loan->backend) return;
    const auto count = [](const valkey::Reply& item) {
      return static_cast<size_t>(std::max<int64_t>(item.number, 0));
    };
    std::vector<size_t> needs;
    for (const valkey::Reply& need : (*reply)[2].items) needs.push_back(count(need));
    loan->borrower.on_granted(count((*reply)[0]), lease_period, std::move(needs), count((*reply)[1]));
    if ((*reply)[3].number != 0) {
      loan->roster_time = (*reply)[3].number;
      loan->roster = (*reply)[4].text;
      loan->missing_node_count = count((*reply)[5]);
    }
    // The reply may have come so late that its lease is over.
    loan->borrower.observe(0, base::now());
    loan->enforce();
  });
}

void Budgets::leave() {
  leaving_ = true;
  for (const auto& [key, loan] : loans_) {
    loan->borrower = {};
    loan->enforce();
    renew(loan, base::now());
  }
}

std::string Budgets::get_problem() const {
  for (const auto& [key, loan] : loans_) {
    if (loan->missing_node_count == 0 || loan->of != Loan::Of::permits) continue;
    return fmt::format(
        "backend {} is limited to this node's floor of {}: Valkey lost its data, and {} of the nodes that "
        "may hold permits have not reconnected",
        loan->settings.name, loan->partition().floor, loan->missing_node_count);
  }
  return {};
}

size_t Budgets::borrowed_permits() const {
  size_t total = 0;
  for (const auto& [key, loan] : loans_)
    total += loan->of == Loan::Of::permits ? loan->borrower.granted() : 0;
  return total;
}

}  // namespace stockade::cluster
