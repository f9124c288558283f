#include "service/cluster/buckets.h"

#include <cmath>

#include "base/digest.h"
#include "base/text.h"

namespace stockade::cluster {
namespace {

// Nobody waits longer than this for Valkey's word.
constexpr base::Duration report_patience = 250ms;
constexpr size_t buckets_per_call = 200;
constexpr size_t max_accounts = 20'000;

// `age` is the time since the first of the spending, in which a full bucket would have had room to refill. A
// bucket that Valkey lacks starts from the node's copy, so losing it gives nobody a new burst.
constexpr std::string_view spend_script = R"lua(
local rate, burst = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local answers = {}
for i, key in ipairs(KEYS) do
  local spent, age, wanted, level = tonumber(ARGV[4 * i - 1]), tonumber(ARGV[4 * i]),
                                    tonumber(ARGV[4 * i + 1]), tonumber(ARGV[4 * i + 2])
  local kept = redis.call('GET', key)
  if kept then
    local was, at = struct.unpack('dd', kept)
    level = math.min(burst, math.min(burst + age * rate, was + math.max(0, now - at) * rate) - spent)
  end
  local granted = math.max(0, math.min(wanted, math.floor(level)))
  level = level - granted
  redis.call('SET', key, struct.pack('dd', level, now), 'EX', math.min(1e9, math.ceil((burst - level) / rate) + 1))
  answers[i] = {granted, tostring(level)}
end
return answers
)lua";

// A bucket cannot go below zero, but the same bucket under a larger burst can go below its own.
constexpr double overdraft = 1e9;

policy::Rate with_overdraft(policy::Rate rate) { return {rate.per_second, rate.burst + overdraft}; }

void charge(policy::TokenBucket& bucket, const policy::Rate& rate, base::Instant now, double count) {
  bucket.try_take(with_overdraft(rate), now, count);
}

// A client chooses the length of a header that names its bucket.
std::string bounded_name(std::string_view client) {
  return client.size() <= 128 ? std::string(client) : base::sha256(client);
}

// The nodes together may overdraw a twentieth of the burst, or what the rate earns between two reports.
size_t credit_for(const policy::Rate& rate, size_t max_nodes) {
  return static_cast<size_t>(
      std::ceil(std::max(rate.burst / 20 / static_cast<double>(max_nodes), rate.per_second / 50)));
}

}  // namespace

Buckets::Buckets(std::weak_ptr<Link> link, size_t max_nodes, std::string scope,
                 const gateway::AdmissionSettings& settings)
    : link_(std::move(link)),
      max_nodes_(max_nodes),
      scope_(std::move(scope)),
      rate_(settings.rate),
      max_clients_(settings.max_clients),
      credit_(credit_for(rate_, max_nodes)) {}

policy::TokenBucket& Buckets::copy_of(uint64_t id, base::Instant now) {
  // A copy that is in debt must be remembered for longer than an empty one.
  const policy::Rate deepest{rate_.per_second, rate_.burst + static_cast<double>(max_nodes_ * credit_)};
  return copies_.find(id, max_clients_, deepest, now);
}

gateway::Ruling Buckets::ruling(policy::TokenBucket& copy, bool admitted, base::Instant now) const {
  const double left = std::floor(copy.available(rate_, now));
  return {admitted, left, copy.wait_for(with_overdraft(rate_), now, overdraft + left + 1)};
}

gateway::Ruling Buckets::take_alone(policy::TokenBucket& copy, base::Instant now) const {
  const bool admitted = copy.available(rate_, now) >= 1;
  if (admitted) charge(copy, rate_, now, static_cast<double>(max_nodes_));
  return ruling(copy, admitted, now);
}

std::optional<gateway::Ruling> Buckets::take(std::string_view client, base::Instant now) {
  const uint64_t id = base::TextHash()(client);
  const std::lock_guard lock(mutex_);
  policy::TokenBucket& copy = copy_of(id, now);
  if (copy.available(rate_, now) < 1) return ruling(copy, false, now);
  if (alone_ || (accounts_.size() >= max_accounts && !accounts_.contains(id))) return take_alone(copy, now);
  Account& account = accounts_[id];
  if (account.spent >= credit_ || !account.askers.empty()) return std::nullopt;
  if (account.client.empty()) account.client = bounded_name(client);
  if (account.spent++ == account.reported) account.first_spent_at = now;
  charge(copy, rate_, now, 1);
  if (2 * account.spent >= credit_) hasten();
  return ruling(copy, true, now);
}

void Buckets::ask(std::string_view client, net::Loop& loop,
                  std::move_only_function<void(gateway::Ruling)> done) {
  const uint64_t id = base::TextHash()(client);
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[id];
  if (account.client.empty()) account.client = bounded_name(client);
  account.askers.push_back({&loop, std::move(done)});
  hasten();
}

size_t Buckets::size() const {
  const std::lock_guard lock(mutex_);
  return copies_.size();
}

void Buckets::hasten() {
  if (std::exchange(urgent_, true) || calls_under_way_ > 0) return;
  valkey_loop().post([self = shared_from_this()] { self->report(); });
}

void Buckets::tick(base::Instant now) {
  const auto link = link_.lock();
  {
    const std::lock_guard lock(mutex_);
    alone_ =
        !link || !link->control.ready() || (calls_under_way_ > 0 && now - reported_at_ > report_patience);
    if (alone_) return settle_alone(now);
  }
  report();
}

void Buckets::settle_alone(base::Instant now) {
  urgent_ = false;
  for (auto& [id, account] : std::exchange(accounts_, {})) {
    // Valkey may never hear of what was spent on credit, so that too costs what it does alone.
    charge(copy_of(id, now), rate_, now, static_cast<double>(account.spent * (max_nodes_ - 1)));
    for (Asker& asker : account.askers) {
      asker.loop->post(
          [done = std::move(asker.done), said = take_alone(copy_of(id, now), now)]() mutable { done(said); });
    }
  }
}

void Buckets::report() {
  struct Call {
    std::vector<uint64_t> ids;
    std::vector<std::string> keys;
    std::vector<std::string> arguments;
  };
  const auto link = link_.lock();
  const base::Instant now = base::now();
  std::vector<Call> calls;
  {
    const std::lock_guard lock(mutex_);
    if (!link || !link->control.ready()) return settle_alone(now);
    if (calls_under_way_ > 0) return;
    for (auto& [id, account] : accounts_) {
      if (calls.empty() || calls.back().ids.size() == buckets_per_call)
        calls.push_back({.arguments = {fmt::format("{}", rate_.per_second), fmt::format("{}", rate_.burst)}});
      account.reported = account.spent;
      account.asked = account.askers.size();
      const double age = account.spent > 0 ? base::to_seconds(now - account.first_spent_at) : 0;
      const double level = copy_of(id, now).available(with_overdraft(rate_), now) - overdraft;
      Call& call = calls.back();
      call.ids.push_back(id);
      call.keys.push_back(account.client);
      call.arguments.insert(call.arguments.end(), {std::to_string(account.spent), fmt::format("{}", age),
                                                   std::to_string(account.asked), fmt::format("{}", level)});
    }
    urgent_ = false;
    calls_under_way_ = calls.size();
    reported_at_ = now;
  }
  for (Call& call : calls) {
    for (std::string& key : call.keys)
      key = link->key("bucket", link->seal.digest(fmt::format("{}\n{}", scope_, key)));
    link->control.run(spend_script, call.keys, call.arguments,
                      [self = shared_from_this(), ids = std::move(call.ids)](
                          const std::optional<valkey::Reply>& reply) { self->on_reply(ids, reply); });
  }
}

void Buckets::on_reply(const std::vector<uint64_t>& ids, const std::optional<valkey::Reply>& reply) {
  const base::Instant now = base::now();
  const std::lock_guard lock(mutex_);
  --calls_under_way_;
  if (!reply) return settle_alone(now);
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto found = accounts_.find(ids[i]);
    if (found == accounts_.end()) continue;
    Account& account = found->second;
    account.spent -= std::exchange(account.reported, 0);
    const double level = base::parse_number<double>((*reply)[i][1].text).value_or(0);
    policy::TokenBucket& copy = copy_of(ids[i], now) = {};
    charge(copy, rate_, now, std::max(0.0, rate_.burst - level) + static_cast<double>(account.spent));

    const auto answered = std::span(account.askers).first(std::exchange(account.asked, 0));
    int64_t granted = (*reply)[i][0].number;
    for (Asker& asker : answered) {
      asker.loop->post(
          [done = std::move(asker.done), said = ruling(copy, granted-- > 0, now)]() mutable { done(said); });
    }
    account.askers.erase(account.askers.begin(), account.askers.begin() + std::ssize(answered));
    if (account.spent == 0 && account.askers.empty()) accounts_.erase(found);
  }
  if (calls_under_way_ == 0 && std::exchange(urgent_, false)) hasten();
}

}  // namespace stockade::cluster
