#include "net/load_balancer.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>
#include <utility>

namespace stockade::net {
namespace {

constexpr int min_consecutive_failures = 5;
constexpr double max_chance_probability = 1e-7;
constexpr double failure_rate_gain = 1.0 / 16;
// While the evidence accumulates, an address that fails at once must not attract every request.
constexpr base::Duration avoidance_time = 250ms;

constexpr int min_consecutive_slow_responses = 5;
constexpr int slow_latency_ratio = 5;
constexpr base::Duration min_slow_latency_difference = 50ms;
constexpr int peak_latency_decay_divisor = 8;

constexpr int min_consecutive_failed_checks = 2;

constexpr base::Duration min_ejection_time = 3s;
constexpr base::Duration max_ejection_time = 30s;
constexpr base::Duration slow_start_time = 10s;
constexpr double min_slow_start_share = 0.1;

// The probability that `run_length` results, drawn from these without replacement, are all failures.
double compute_run_probability(int run_length, uint64_t failure_count, uint64_t success_count) {
  double probability = 1;
  for (int drawn = 0; drawn < run_length; ++drawn) {
    const double failures_left = static_cast<double>(failure_count) - drawn;
    probability *= failures_left / (failures_left + static_cast<double>(success_count));
  }
  return probability;
}

}  // namespace

auto LoadBalancer::get_peers(const Member& member, base::Instant now) const {
  return members_ | std::views::filter([&member, now](const Member* peer) {
           return peer != &member && !peer->is_ejected(now);
         });
}

std::optional<size_t> LoadBalancer::pick_member(base::Instant now, base::Random& random, Members excluded,
                                                Members failed) {
  const auto is_held_back = [&](const Member& member) {
    if (now < member.avoided_until_) return true;
    if (member.ejection_count_ == 0 || member.is_ejected(now)) return false;
    const double share = base::to_seconds(now - member.ejected_until_) / base::to_seconds(slow_start_time);
    return random.fraction() >= std::max(share, min_slow_start_share);
  };
  std::optional<size_t> best_index;
  std::tuple<bool, bool, bool, int> best_rank;
  for (size_t offset = 0; offset < members_.size(); ++offset) {
    const size_t index = (next_index_ + offset) % members_.size();
    const Member& member = *members_[index];
    if (std::ranges::contains(excluded, &member)) continue;
    const std::tuple rank(member.is_ejected(now), std::ranges::contains(failed, &member),
                          is_held_back(member), member.load.load());
    if (best_index && rank >= best_rank) continue;
    best_index = index;
    best_rank = rank;
  }
  if (best_index) next_index_ = *best_index + 1;
  return best_index;
}

bool LoadBalancer::has_alternative(Members failed) const {
  return std::ranges::any_of(members_, [&](const Member* member) {
    return !member->is_suspect_ && !std::ranges::contains(failed, member);
  });
}

LoadBalancer::Change LoadBalancer::record_observation(Member& member, const Observation& observation,
                                                      base::Instant now) {
  // A request from before the ejection says nothing of the address as it is now.
  if (now - observation.latency < member.ejected_at_) return {};
  switch (observation.result) {
    case Result::succeeded:
      return record_success(member, observation, now);
    case Result::failed:
      return record_failure(member, now);
    case Result::unreachable:
      return eject_member(member, "no connection could be made", now);
    case Result::passed_check:
      member.failed_check_count_ = 0;
      if (member.ejected_until_ == base::Instant::max()) member.ejected_until_ = now;
      return {};
    case Result::failed_check:
      member.failed_check_count_ = std::min(member.failed_check_count_ + 1, min_consecutive_failed_checks);
      if (member.failed_check_count_ < min_consecutive_failed_checks) return {};
      const Change change = eject_member(member, "it failed its health check", now);
      if (member.is_ejected(now)) member.ejected_until_ = base::Instant::max();
      return change;
  }
  std::unreachable();
}

LoadBalancer::Change LoadBalancer::record_success(Member& member, const Observation& observation,
                                                  base::Instant now) {
  const base::Instant started_at = now - observation.latency;
  ++totals_.success_count;
  member.failure_count_ = 0;
  member.failure_rate_ -= member.failure_rate_ * failure_rate_gain;
  member.last_success_started_at_ = std::max(member.last_success_started_at_, started_at);
  const std::optional<bool> is_slow = compare_latency(member, observation, now);
  if (is_slow == true) {
    // Responses that overlap, such as long polls that one event ends, count once.
    if (started_at < member.last_slow_response_at_) return {};
    member.last_slow_response_at_ = now;
    if (++member.slow_count_ < min_consecutive_slow_responses) return {};
    return eject_member(member, "it is much slower than the other addresses", now);
  }
  if (is_slow == false) member.slow_count_ = 0;
  // An ejected address is used only when the others are unreachable, and then it must replace them.
  member.ejected_until_ = std::min(member.ejected_until_, now);
  return {.is_restored = std::exchange(member.is_suspect_, false)};
}

// Returns whether the response was slow, if any peer has served that kind of request.
std::optional<bool> LoadBalancer::compare_latency(Member& member, const Observation& observation,
                                                  base::Instant now) {
  const base::Duration latency = observation.latency;
  const size_t index = observation.request_kind % member.peak_latencies_.size();
  Member::PeakLatency& own = member.peak_latencies_[index];
  const base::Duration peak = own.request_kind == observation.request_kind ? own.latency.value_or(0s) : 0s;
  own = {observation.request_kind, std::max(latency, peak - (peak - latency) / peak_latency_decay_divisor)};

  int peer_count = 0;
  int faster_peer_count = 0;
  for (const Member* peer : get_peers(member, now)) {
    const auto& [request_kind, peer_peak] = peer->peak_latencies_[index];
    if (request_kind != observation.request_kind || !peer_peak) continue;
    ++peer_count;
    if (latency > std::max(*peer_peak * slow_latency_ratio, *peer_peak + min_slow_latency_difference))
      ++faster_peer_count;
  }
  return peer_count == 0 ? std::nullopt : std::optional(2 * faster_peer_count > peer_count);
}

LoadBalancer::Change LoadBalancer::record_failure(Member& member, base::Instant now) {
  if (member.failure_count_ == 0) {
    member.first_failure_at_ = now;
    member.totals_before_failures_ = totals_;
  }
  ++totals_.failure_count;
  member.failure_count_ = std::min(member.failure_count_ + 1, 1'000);
  member.failure_rate_ += (1 - member.failure_rate_) * failure_rate_gain;
  // It wins the next tie, or a rotation in step with one client's requests would give it only those.
  // Later failures leave the rotation alone, so that the others see the same traffic.
  if (member.failure_count_ == 1) next_index_ = std::ranges::find(members_, &member) - members_.begin();
  if (member.failure_count_ < min_consecutive_failures) return {};

  const uint64_t success_count = totals_.success_count - member.totals_before_failures_.success_count;
  const uint64_t failure_count = totals_.failure_count - member.totals_before_failures_.failure_count;
  bool has_peer_succeeded = false;
  int peer_count = 0;
  int reliable_peer_count = 0;
  for (const Member* peer : get_peers(member, now)) {
    has_peer_succeeded |= peer->last_success_started_at_ >= member.first_failure_at_;
    ++peer_count;
    if (std::pow(peer->failure_rate_, member.failure_count_) < max_chance_probability) ++reliable_peer_count;
  }
  if (has_peer_succeeded &&
      compute_run_probability(member.failure_count_, failure_count, success_count) < max_chance_probability) {
    return eject_member(member, "it fails requests while other addresses succeed", now);
  }
  if (2 * reliable_peer_count >= peer_count) member.avoided_until_ = now + avoidance_time;
  return {};
}

LoadBalancer::Change LoadBalancer::eject_member(Member& member, std::string_view reason, base::Instant now) {
  if (member.is_ejected(now) || get_peers(member, now).empty()) return {};
  if (!member.is_suspect_ && now > member.ejected_until_ + slow_start_time) member.ejection_count_ = 0;
  member.ejected_at_ = now;
  member.ejected_until_ =
      now + std::min(min_ejection_time * (1 << member.ejection_count_), max_ejection_time);
  member.ejection_count_ = std::min(member.ejection_count_ + 1, 8);
  return {.ejection_reason = std::exchange(member.is_suspect_, true) ? std::string_view() : reason};
}

}  // namespace stockade::net
