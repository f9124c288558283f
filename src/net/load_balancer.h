#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "base/time.h"

namespace stockade::net {

// Chooses among a destination's addresses by least load, and ejects outliers. It reads no clock and opens no
// socket. Not thread-safe. An address is ejected, unless it is the last one, when:
//
// - a connection to it cannot be made, or it fails two health checks in a row;
// - it has failed 5 or more requests in a row, another address has served a request that started during that
//   run, and Fisher's exact test over all results since the run began gives it a probability under 1e-7. A
//   client that fails everywhere adds failures on the others as fast as it lengthens the run;
// - 5 responses in a row, each requested after the one before had arrived, took 5 times as long as the
//   median of the others' recent peak latencies for the same kind of request.
//
// An ejection lasts 3 s, doubling to 30 s while the address keeps failing. The address is then eligible for
// a share of requests that grows from 10% to all in 10 s.
class LoadBalancer {
  struct Totals {
    uint64_t success_count = 0;
    uint64_t failure_count = 0;
  };

 public:
  class Member {
   public:
    std::atomic<int> load = 0;  // Requests in progress. Any thread may change it.

    bool is_ejected(base::Instant now) const { return now < ejected_until_; }

   private:
    friend class LoadBalancer;

    struct PeakLatency {
      uint64_t request_kind = 0;
      std::optional<base::Duration> latency;
    };

    double failure_rate_ = 0;  // A moving average.
    int failure_count_ = 0;    // Consecutive, as are the next two.
    int slow_count_ = 0;
    int failed_check_count_ = 0;
    int ejection_count_ = 0;
    bool is_suspect_ = false;  // It was ejected, and has not served a request normally since.
    Totals totals_before_failures_;
    base::Instant first_failure_at_;
    base::Instant last_slow_response_at_;
    base::Instant last_success_started_at_;
    base::Instant avoided_until_;
    base::Instant ejected_at_;
    base::Instant ejected_until_;
    std::array<PeakLatency, 64> peak_latencies_;  // A direct-mapped cache.
  };

  enum class Result { succeeded, failed, unreachable, passed_check, failed_check };

  struct Observation {
    Result result;
    base::Duration latency{};
    uint64_t request_kind = 0;  // Only latencies of one kind are compared.
  };

  // What an observation changed. Ejections of an address that has not recovered in between are one change.
  struct Change {
    std::string_view ejection_reason;  // Empty unless it was ejected.
    bool is_restored = false;
  };

  using Members = std::span<const Member* const>;

  // A member must outlive its membership.
  void add_member(Member& member) { members_.push_back(&member); }
  void remove_member(const Member& member) { std::erase(members_, &member); }

  // An index in order of addition. Never one of `excluded`; one of `failed` or an ejected one only if no
  // other is left.
  std::optional<size_t> pick_member(base::Instant now, base::Random& random, Members excluded = {},
                                    Members failed = {});

  // Whether a member that is in good order is missing from `failed`.
  bool has_alternative(Members failed) const;

  Change record_observation(Member& member, const Observation& observation, base::Instant now);

 private:
  Change record_success(Member& member, const Observation& observation, base::Instant now);
  Change record_failure(Member& member, base::Instant now);
  std::optional<bool> compare_latency(Member& member, const Observation& observation, base::Instant now);
  Change eject_member(Member& member, std::string_view reason, base::Instant now);

  // The others that are not ejected.
  auto get_peers(const Member& member, base::Instant now) const;

  std::vector<Member*> members_;
  Totals totals_;          // Of all members.
  size_t next_index_ = 0;  // Wins a tie.
};

}  // namespace stockade::net
