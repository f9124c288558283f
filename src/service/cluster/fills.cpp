#include "service/cluster/fills.h"

#include "base/random.h"

namespace stockade::cluster {
namespace {

using FillKind = FillRecord::Kind;

constexpr base::Duration poll_interval = 500ms;
// Each step is a record that would not do, or another node's fetch waited for.
constexpr int max_steps = 6;
constexpr size_t max_shared_body_bytes = 32 * base::mib;
// Responses that nobody asks for again give their room back.
constexpr base::Duration longest_storage = 1h;
constexpr size_t version_digits = 16;

// A record starts with its version in the clear, and a lease with its holder's version and place in the purge
// log. A "+" at the end of a lease says that somebody waits for it.
constexpr std::string_view claim_script = R"lua(
local state, stored, lease, outcome = unpack(KEYS)
local version, unwanted, outdated, period = unpack(ARGV)
local epoch, number = unpack(redis.call('HMGET', state, 'epoch', 'number'))
if not epoch then return {} end
local function record(kind, key)
  return {kind, epoch, tonumber(number), redis.call('GET', key), redis.call('PTTL', key)}
end
if outcome and redis.call('EXISTS', outcome) == 1 then return record('ended', outcome) end
local found = redis.call('GETRANGE', stored, 0, 15)
if found ~= '' and found ~= unwanted then return record('found', stored) end
local holder = redis.call('GET', lease)
if not holder or holder:sub(1, 16) == outdated then
  redis.call('SET', lease, version .. number, 'PX', period)
  return {'yours', epoch, tonumber(number)}
end
if holder:sub(-1) ~= '+' then redis.call('APPEND', lease, '+') end
return {'busy', epoch, tonumber(number), holder}
)lua";

// The outcome is for those who waited, and so is written even when the response is not for keeping. A note of
// the variance never displaces a response, which tells the same.
constexpr std::string_view finish_script = R"lua(
local lease, outcome, stored, base = unpack(KEYS)
local version, channel, period, record, lifetime, variance = unpack(ARGV)
local holder = redis.call('GET', lease)
if not holder or holder:sub(1, 16) ~= version then return 0 end
redis.call('DEL', lease)
if stored then redis.call('SET', stored, record, 'PX', lifetime) end
if base then redis.call('SET', base, variance, 'PX', lifetime, 'NX') end
if holder:sub(-1) == '+' then
  if record ~= '' then redis.call('SET', outcome, record, 'PX', period) end
  redis.call('PUBLISH', channel, version)
end
return 1
)lua";

constexpr std::string_view renew_script = R"lua(
for i, lease in ipairs(KEYS) do
  if redis.call('GETRANGE', lease, 0, 15) == ARGV[i + 1] then redis.call('PEXPIRE', lease, ARGV[1]) end
end
return 0
)lua";

// By default Valkey has no bound on its memory, and given one it refuses all writes there, leases too. So
// unless it evicts, responses are stored only while it is well short of that bound, or of a gibibyte.
constexpr std::string_view room_script = R"lua(
local info = redis.call('INFO', 'memory')
local used, most = tonumber(info:match('used_memory:(%d+)') or 0), tonumber(info:match('maxmemory:(%d+)') or 0)
if most > 0 and not info:find('maxmemory_policy:noeviction') then return 1 end
return used < (most > 0 and most * 3 / 4 or 2 ^ 30) and 1 or 0
)lua";

std::string version_text(uint64_t version) { return fmt::format("{:016x}", version); }

std::chrono::milliseconds stored_for(const gateway::Terms& terms) {
  return std::chrono::floor<std::chrono::milliseconds>(
      terms.keep ? std::min(terms.lifetime.fresh, longest_storage) : 0s);
}

}  // namespace

struct Fills::Search {
  void pass_over_stale() { unwanted = inquiry.stale ? version_text(inquiry.stale->version) : ""; }

  gateway::Inquiry inquiry;
  net::Loop& loop;
  Done done;
  std::string key;
  std::string name;
  uint64_t version = 0;      // Of this node's fetch, if it comes to that.
  std::string unwanted;      // These three are versions: of a record to pass over,
  std::string outdated;      // of a fetch to take the lease from,
  std::string awaited;       // and of the fetch that it waits for.
  std::string first_holder;  // The version of the fetch that was running at its first request, if any.
  int steps = 0;
};

// It lives with the flight, on a worker's loop.
class Fills::Lease final : public gateway::Claim {
 public:
  Lease(std::weak_ptr<Fills> fills, uint64_t version) : fills_(std::move(fills)), version_(version) {}
  ~Lease() override { end(std::nullopt); }

  uint64_t version() const override { return version_; }

  void share(gateway::StoredRef response, const gateway::Terms& terms) override {
    end(FillKind::response, std::move(response), terms);
  }
  void fail(gateway::FailureRef failure) override { end(FillKind::failure, nullptr, {}, std::move(failure)); }
  void decline() override { end(FillKind::declined); }

 private:
  void end(std::optional<FillKind> kind, gateway::StoredRef response = nullptr,
           const gateway::Terms& terms = {}, gateway::FailureRef failure = nullptr) {
    if (fills_.expired()) return;
    valkey_loop().post([weak = std::exchange(fills_, {}), version = version_, kind,
                        response = std::move(response), terms, failure = std::move(failure)] {
      if (const auto fills = weak.lock()) fills->finish(version, kind, response, terms, failure);
    });
  }

  std::weak_ptr<Fills> fills_;
  const uint64_t version_;
};

std::string Fills::variant_name(const std::string& key, std::string_view selector) const {
  return selector.empty() ? key : link_.seal.digest(std::string(key).append(selector));
}

void Fills::inquire(gateway::Inquiry inquiry, std::string_view source, net::Loop& loop, Done done) {
  const auto search = std::make_shared<Search>(std::move(inquiry), loop, std::move(done));
  search->key = link_.seal.digest(std::string(source).append(search->inquiry.key));
  search->name = variant_name(search->key, search->inquiry.selector);
  search->version = base::thread_random().next();
  search->pass_over_stale();
  ask(search);
}

void Fills::ask(const SearchRef& search) {
  if (link_.is_backlogged()) return advise(*search, {});
  log_.send();
  std::vector keys{link_.key("state"), link_.key("fill", search->name), link_.key("lease", search->name)};
  if (!search->awaited.empty()) keys.push_back(link_.key("outcome", search->awaited));
  const std::array arguments{version_text(search->version), search->unwanted, search->outdated,
                             std::to_string(lease_period.count())};
  link_.bulk.run(claim_script, keys, arguments, [this, search](std::optional<valkey::Reply> reply) {
    if (!reply || reply->items.empty()) return advise(*search, {});
    on_reply(search, std::move(*reply));
  });
}

void Fills::ask_again(const SearchRef& search) {
  search->awaited.clear();
  if (++search->steps > max_steps) return advise(*search, {});
  ask(search);
}

void Fills::on_reply(const SearchRef& search, valkey::Reply reply) {
  const Position position{reply[1].text, static_cast<uint64_t>(reply[2].number)};
  if (reply[0].text == "yours") {
    held_.emplace(search->version, Held{search->key, search->name, position, base::now()});
    return advise(*search, {.claim = std::make_unique<Lease>(weak_from_this(), search->version)});
  }
  // Another's fetch can be judged only by a node that knows of every purge so far.
  log_.reach(position, [this, search, reply = std::move(reply)](bool reached) {
    if (!reached) return advise(*search, {});
    if (reply[0].text == "busy") return on_busy(search, reply[3].text, reply[1].text);
    on_record(search, reply[3].text, reply[0].text == "ended", std::chrono::milliseconds(reply[4].number));
  });
}

void Fills::on_busy(const SearchRef& search, std::string_view lease, const std::string& epoch) {
  const std::string holder(lease.substr(0, version_digits));
  lease.remove_prefix(holder.size());
  const auto since = base::parse_number<uint64_t>(base::take_until(lease, '+'));
  if (!since || log_.outdates({epoch, *since}, search->inquiry, {})) {
    search->outdated = holder;
    return ask_again(search);
  }
  if (base::now() >= search->inquiry.wait_deadline) return advise(*search, {});
  if (search->first_holder.empty()) search->first_holder = holder;
  if (std::exchange(search->awaited, holder) != holder) {
    if (++search->steps > max_steps) return advise(*search, {});
    if (ended_[0].contains(holder) || ended_[1].contains(holder)) return ask(search);
  }
  waiting_.emplace(holder, search);
}

void Fills::on_record(const SearchRef& search, std::string_view stored, bool awaited,
                      base::Duration time_left) {
  const gateway::Inquiry& inquiry = search->inquiry;
  const base::Instant now = base::now();
  const std::string_view version = stored.substr(0, version_digits);
  if (!awaited) search->unwanted = version;
  const auto bytes = link_.seal.open(search->key + std::string(version), stored.substr(version.size()));
  auto fill = bytes && time_left >= 0s ? ReadFill::decode(*bytes, now) : std::nullopt;
  if (!fill || (awaited && version != search->awaited)) {
    ++counts_.invalid;
    return ask_again(search);
  }
  FillRecord& record = fill->record;
  if (record.kind == FillKind::declined) return advise(*search, {});
  if (record.kind == FillKind::failure) return advise(*search, {.failure = std::move(fill->failure)});

  gateway::Stored& response = *fill->response;
  if (response.variance) response.selector = response.variance->selector(inquiry.headers);
  const std::string name = variant_name(search->key, response.selector);
  if (record.kind == FillKind::variance || name != record.variant) {
    // A note of the variance has the version of the response that it leads to.
    if (std::exchange(search->name, name) != name) search->pass_over_stale();
    return ask_again(search);
  }

  // Valkey's clock tells how long the record has lain there, so the nodes' clocks need not agree.
  const base::Duration lain =
      std::max<base::Duration>((awaited ? lease_period : stored_for(record.terms)) - time_left, 0s);
  response.born_at -= lain;
  record.terms.lifetime.fresh -= lain;
  const bool no_newer = !awaited && inquiry.stale &&
                        now + record.terms.lifetime.fresh <= inquiry.stale->freshness.fresh_until();
  // Any other lease was taken after this search began, and so after its requests arrived.
  const bool was_running = inquiry.requires_new_fetch && (!awaited || version == search->first_holder);
  if (no_newer || was_running || now - lain - record.took < inquiry.not_before ||
      log_.outdates(record.since, inquiry, response.tags)) {
    search->unwanted = version;
    return ask_again(search);
  }
  advise(*search, {.response = std::move(fill->response), .terms = record.terms});
}

void Fills::advise(Search& search, gateway::Advice advice) {
  ++(advice.claim ? counts_.led : advice.response || advice.failure ? counts_.received : counts_.alone);
  search.loop.post(
      [done = std::move(search.done), advice = std::move(advice)]() mutable { done(std::move(advice)); });
}

void Fills::finish(uint64_t version, std::optional<FillKind> kind, const gateway::StoredRef& response,
                   const gateway::Terms& terms, const gateway::FailureRef& failure) {
  const Held held = std::move(held_.extract(version).mapped());
  const base::Instant now = base::now();
  const std::string text = version_text(version);
  FillRecord record{.kind = kind.value_or(FillKind::declined),
                    .version = version,
                    .since = held.since,
                    .took = now - held.taken_at,
                    .terms = terms};
  if (response && (response->body->size() > max_shared_body_bytes || link_.is_backlogged()))
    record.kind = FillKind::declined;
  if (response) record.variant = variant_name(held.key, response->selector);
  const auto sealed = [&] {
    return text + link_.seal.close(held.key + text, record.encode(response.get(), failure.get(), now));
  };

  std::vector keys{link_.key("lease", held.name), link_.key("outcome", text)};
  std::vector<std::string> arguments{text, link_.prefix, std::to_string(lease_period.count())};
  arguments.push_back(kind ? sealed() : "");
  if (record.kind == FillKind::response && has_room_ && stored_for(terms) > 0ms) {
    keys.push_back(link_.key("fill", record.variant));
    arguments.push_back(std::to_string(stored_for(terms).count()));
    if (record.variant != held.key) {
      record.kind = FillKind::variance;
      keys.push_back(link_.key("fill", held.key));
      arguments.push_back(sealed());
    }
  }
  link_.bulk.run(finish_script, keys, arguments);
}

void Fills::on_news(std::string_view version) {
  const std::string text(version);
  ended_[0].insert(text);
  while (auto entry = waiting_.extract(text)) ask(entry.mapped());
}

// Polling finds a lease that has lapsed, and makes up for news that was lost.
void Fills::tick(base::Instant now) {
  if (now - polled_at_ < poll_interval) return;
  polled_at_ = now;
  ended_[1] = std::exchange(ended_[0], {});
  renew_leases(now);
  poll();
  link_.control.run(room_script, {}, {}, [this](const std::optional<valkey::Reply>& reply) {
    if (reply) has_room_ = reply->number == 1;
  });
}

void Fills::poll() {
  for (const auto& [version, search] : std::exchange(waiting_, {})) ask(search);
}

void Fills::renew_leases(base::Instant now) {
  constexpr size_t leases_per_call = 1000;
  for (auto next = held_.begin(); next != held_.end();) {
    std::vector<std::string> keys;
    std::vector arguments{std::to_string(lease_period.count())};
    for (; next != held_.end() && keys.size() < leases_per_call; ++next) {
      if (now - next->second.taken_at < poll_interval) continue;
      keys.push_back(link_.key("lease", next->second.name));
      arguments.push_back(version_text(next->first));
    }
    if (!keys.empty()) link_.bulk.run(renew_script, keys, arguments);
  }
}

}  // namespace stockade::cluster
