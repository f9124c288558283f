#include "service/cluster/purge_log.h"

#include <array>

#include "base/digest.h"
#include "base/random.h"
#include "queue/codec.h"
#include "service/gateway/cache_shard.h"
#include "service/gateway/route_table.h"

namespace stockade::cluster {
namespace {

constexpr base::Duration heartbeat = 250ms;
constexpr size_t purge_index_bytes = 32 * base::mib;
constexpr size_t max_unsent_bytes = 4 * base::mib;
constexpr size_t entry_bytes = 4 * base::kib;
constexpr std::string_view purge_purpose = "purges";
constexpr std::string_view news_of_purges = "purged";
constexpr std::string_view news_of_applying = "applied";

// With no epoch there is nobody to tell: every node will empty its cache when the next one starts. The log is
// trimmed by size, because nothing evicts it and clients choose the length of what is in it. It answers with
// the log's end, and the nodes whose leases have more than `fresh` to run.
constexpr std::string_view append_script = R"lua(
local state, log, nodes = unpack(KEYS)
local channel, news, fresh = ARGV[1], ARGV[2], tonumber(ARGV[3])
local max_bytes, overhead = 16 * 1024 * 1024, 512
local epoch, bytes = unpack(redis.call('HMGET', state, 'epoch', 'bytes'))
if not epoch then return {} end
local number
for i = 4, #ARGV do
  number, bytes = redis.call('HINCRBY', state, 'number', 1), bytes + #ARGV[i] + overhead
  redis.call('XADD', log, string.format('%d-0', number), 'purges', ARGV[i])
end
while bytes > max_bytes do
  local oldest = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
  if oldest then redis.call('XDEL', log, oldest[1]) end
  bytes = oldest and bytes - #oldest[2][2] - overhead or 0
end
redis.call('HSET', state, 'bytes', string.format('%d', bytes))
redis.call('PUBLISH', channel, news)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
return {epoch, number, redis.call('ZRANGEBYSCORE', nodes, now + fresh, '+inf')}
)lua";

// A server that restarted from a snapshot, or a promoted replica, may lack the end of the log, so each run of
// the server has an epoch of its own.
constexpr std::string_view follow_script = R"lua(
local server, new_epoch, known_epoch, after, node, lease = unpack(ARGV)
if redis.call('HGET', KEYS[1], 'server') ~= server then
  redis.call('DEL', KEYS[2])
  redis.call('HSET', KEYS[1], 'server', server, 'epoch', new_epoch, 'number', 0, 'bytes', 0)
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[3], now + lease, node)
redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', now)
local epoch, number = unpack(redis.call('HMGET', KEYS[1], 'epoch', 'number'))
local entries = redis.call('XRANGE', KEYS[2], epoch == known_epoch and after .. '-1' or '-', '+', 'COUNT', 500)
return {epoch, tonumber(number), redis.call('ZCARD', KEYS[3]), entries}
)lua";

gateway::Purge purge_of_everything() { return {gateway::Purge::Kind::prefix, "/"}; }

}  // namespace

bool PurgeDesk::add(std::span<const gateway::Purge> purges) {
  const std::lock_guard lock(mutex_);
  const bool was_empty = unsent_.empty();
  unsent_.append_range(purges);
  for (const gateway::Purge& purge : purges) unsent_bytes_ += sizeof purge + purge.value.size();
  if (unsent_bytes_ > max_unsent_bytes) {
    unsent_ = {purge_of_everything()};
    unsent_bytes_ = 0;
  }
  return was_empty;
}

std::vector<gateway::Purge> PurgeDesk::take() {
  const std::lock_guard lock(mutex_);
  unsent_bytes_ = 0;
  return std::exchange(unsent_, {});
}

size_t PurgeDesk::size() const {
  const std::lock_guard lock(mutex_);
  return unsent_.size();
}

PurgeLog::PurgeLog(Link& link, PurgeDesk& desk) : link_(link), desk_(desk), index_(purge_index_bytes) {}

void PurgeLog::attach(std::weak_ptr<gateway::Core> core) {
  core_ = std::move(core);
  index_.restart(position_.number);
  read();
}

void PurgeLog::leave() {
  core_.reset();
  send();
  link_.control.run("return redis.call('ZREM', KEYS[1], ARGV[1])", std::array{link_.key("nodes")},
                    std::array{link_.node});
}

void PurgeLog::send() {
  if (!link_.bulk.ready() || link_.is_backlogged()) return;
  std::vector<gateway::Purge> purges = desk_.take();
  if (purges.empty()) return;
  std::vector<std::string> arguments{link_.prefix, std::string(news_of_purges),
                                     std::to_string((lease_period - Confirmations::patience).count())};
  for (auto next = purges.begin(); next != purges.end();) {
    std::string entry;
    queue::Encoder encode(entry);
    encode(link_.node);
    for (; next != purges.end() && entry.size() < entry_bytes; ++next) encode(next->kind, next->value);
    arguments.push_back(link_.seal.close(purge_purpose, entry));
  }
  auto on_reply = [this, purges = std::move(purges),
                   ticket = confirmations_.on_sent(base::now())](const std::optional<valkey::Reply>& reply) {
    if (!reply) {
      desk_.add(purges);
      return confirmations_.expire(base::Instant::max());
    }
    std::vector<std::string> others;
    for (const valkey::Reply& node : (*reply)[2].items) {
      if (node.text != link_.node) others.push_back(node.text);
    }
    confirmations_.on_appended(ticket, {(*reply)[0].text, static_cast<uint64_t>((*reply)[1].number)},
                               std::move(others));
  };
  link_.bulk.run(append_script, std::array{link_.key("state"), link_.key("purges"), link_.key("nodes")},
                 arguments, std::move(on_reply));
}

void PurgeLog::await_others(Confirmations::Task then) {
  send();
  if (!link_.news.ready()) return then();
  confirmations_.await(std::move(then));
}

bool PurgeLog::on_news(std::string_view news) {
  const std::string_view kind = base::take_until(news, ' ');
  if (kind == news_of_purges) {
    read();
    return true;
  }
  if (kind != news_of_applying) return false;
  const std::string_view node = base::take_until(news, ' ');
  const std::string epoch(base::take_until(news, ' '));
  confirmations_.on_applied(node, {epoch, base::parse_number<uint64_t>(news).value_or(0)});
  return true;
}

void PurgeLog::tick(base::Instant now) {
  send();
  confirmations_.expire(now);
  if (desk_.heard && now - proven_at_ > lease_period) {
    desk_.heard = false;
    ++resets_;
    empty_cache();
  }
  if (!reading_ && now - read_at_ >= heartbeat) read();
}

void PurgeLog::read() {
  if (reading_) {
    read_again_ = true;
    return;
  }
  if (core_.expired() || !link_.control.ready()) return wake_followers(true);
  reading_ = true;
  read_at_ = base::now();
  ++reads_;
  const std::array arguments{link_.control.server_id(),
                             base::to_hex(base::secure_random_bytes(8)),
                             position_.epoch,
                             std::to_string(position_.number),
                             link_.node,
                             std::to_string(lease_period.count())};
  link_.control.run(follow_script, std::array{link_.key("state"), link_.key("purges"), link_.key("nodes")},
                    arguments, [this](const std::optional<valkey::Reply>& reply) {
                      if (reply) take(*reply);
                      confirm();
                      wake_followers(!reply);
                      reading_ = false;
                      if (std::exchange(read_again_, false) || !caught_up_) read();
                    });
}

void PurgeLog::take(const valkey::Reply& reply) {
  const auto end = static_cast<uint64_t>(reply[1].number);
  nodes_ = static_cast<size_t>(reply[2].number);
  if (reply[0].text != position_.epoch) {
    position_.epoch = reply[0].text;
    skip_to(0);
  }
  for (const valkey::Reply& entry : reply[3].items) {
    std::string_view id = entry[0].text;
    const uint64_t number = base::parse_number<uint64_t>(base::take_until(id, '-')).value_or(0);
    if (number != position_.number + 1) skip_to(number - 1);
    position_.number = number;
    apply(entry[1][1].text);
  }
  if (reply[3].items.empty() && position_.number != end) skip_to(end);
  caught_up_ = position_.number == end;
  if (!caught_up_) return;
  proven_at_ = read_at_;
  desk_.heard = true;
}

void PurgeLog::apply(std::string_view sealed) {
  const auto core = core_.lock();
  const auto table = core ? core->table() : nullptr;
  const auto entry = link_.seal.open(purge_purpose, sealed);
  if (!table || !entry) return skip_to(position_.number);
  queue::Decoder decode(*entry);
  std::string_view sender;
  decode(sender);
  std::vector<gateway::Purge> purges;
  while (!decode.at_end()) {
    gateway::Purge& purge = purges.emplace_back();
    decode(purge.kind, purge.value);
  }

  std::vector<gateway::Cache::Match> matches;
  for (const gateway::Purge& purge : purges) {
    if (purge.kind == gateway::Purge::Kind::tag) {
      matches.push_back({gateway::tag_label(purge.value)});
    } else {
      table->add_matches(purge, matches);
    }
  }
  for (const gateway::Cache::Match& match : matches)
    index_.add(position_.number, match.route.value_or(policy::PurgeIndex::any_route), match.label,
               match.is_prefix);
  if (sender == link_.node) return;
  core->purge_here(purges);
  received_ += purges.size();
  owes_confirmation_ = true;
}

void PurgeLog::confirm() {
  if (!std::exchange(owes_confirmation_, false)) return;
  const std::string news =
      fmt::format("{} {} {} {}", news_of_applying, link_.node, position_.epoch, position_.number);
  link_.control.run("return redis.call('PUBLISH', ARGV[1], ARGV[2])", {}, std::array{link_.prefix, news});
}

void PurgeLog::skip_to(uint64_t number) {
  position_.number = number;
  index_.restart(number);
  if (desk_.heard) ++resets_;
  empty_cache();
  owes_confirmation_ = true;
}

void PurgeLog::empty_cache() {
  if (const auto core = core_.lock()) core->purge_here(std::array{purge_of_everything()});
}

void PurgeLog::reach(const Position& position, std::move_only_function<void(bool)> then) {
  if (position_.reaches(position)) return then(true);
  followers_.push_back({position, reads_, std::move(then)});
  read();
}

void PurgeLog::wake_followers(bool read_failed) {
  for (Follower& follower : std::exchange(followers_, {})) {
    const bool reached = position_.reaches(follower.position);
    if (reached || read_failed || (caught_up_ && reads_ > follower.after_read)) {
      follower.then(reached);
    } else {
      followers_.push_back(std::move(follower));
    }
  }
}

bool PurgeLog::outdates(const Position& since, const gateway::Inquiry& inquiry,
                        std::span<const std::string> tags) const {
  return since.epoch != position_.epoch || index_.outdates(since.number, inquiry.route, inquiry.label) ||
         std::ranges::any_of(tags, [&](const std::string& tag) {
           return index_.outdates(since.number, inquiry.route, gateway::tag_label(tag));
         });
}

}  // namespace stockade::cluster
