#pragma once

// What one seed makes of the producers and the sink.

#include <algorithm>
#include <string>
#include <vector>

#include "base/random.h"
#include "service/drain/delivery.h"

namespace stockade::drain::sim {

inline constexpr base::Instant start_time{1h};
inline constexpr base::Duration max_retry_age = 10min;

struct ModelMessage {
  enum Kind : uint8_t { good, poison, ahead_of_migration };

  Kind kind = good;
  base::Instant arrives_at;
  std::string group;
  DeliveryResult error;  // What a poison message gets, and one that is ahead of the migration.
};

// Every message that reaches the sink in this time gets `error`.
struct Outage {
  base::Instant start;
  base::Instant end;
  DeliveryResult error;
  bool is_unreachable = false;
};

struct Scenario {
  explicit Scenario(base::Random& random)
      : fifo(random.below(2) == 0),
        batch_size(random.below(2) == 0 ? 1 : 20),
        concurrency(1 + random.below(5)),
        max_receives(1 + static_cast<uint32_t>(random.below(5))) {
    const bool busy = random.below(2) == 0;
    migration_at = start_time + random.between(1min, 3min);
    add_messages(random, start_time, migration_at, busy ? 40 : 3, true);
    // Outages are far enough apart for a message that met one to be applied before the next.
    end_time = migration_at;
    for (uint64_t count = 1 + random.below(2); count > 0; --count) {
      const base::Instant start = end_time + 15min;
      end_time = start + random.between(50ms, random.below(2) == 0 ? 5s : 2 * max_retry_age);
      outages.push_back({start, end_time, draw_error(random), random.below(5) == 0});
      // Bursts at both edges, where responses overtake each other.
      add_messages(random, start - 300ms, start + 300ms, random.below(busy ? 30 : 3), false);
      add_messages(random, start, end_time, random.below(busy ? 20 : 3), false);
      add_messages(random, end_time - 300ms, end_time + 300ms, random.below(busy ? 30 : 3), false);
    }
    std::ranges::stable_sort(messages, {}, &ModelMessage::arrives_at);
  }

  // Outages and poison draw from the same codes, so a code says nothing about whose fault it is.
  static DeliveryResult draw_error(base::Random& random) {
    const uint64_t code = random.below(5);
    return {.kind = code == 0 ? DeliveryResult::unavailable : DeliveryResult::failed,
            .error_signature = std::to_string(code),
            .is_retryable = code == 1};
  }

  void add_messages(base::Random& random, base::Instant from, base::Instant to, uint64_t count,
                    bool before_migration) {
    for (; count > 0; --count) {
      ModelMessage message{.arrives_at = from + random.between({}, to - from),
                           .group = fifo ? std::to_string(random.below(6)) : ""};
      if (random.below(10) == 0) {
        message.kind = ModelMessage::poison;
        message.error = random.below(5) == 0 ? DeliveryResult{DeliveryResult::invalid} : draw_error(random);
      } else if (before_migration && random.below(3) == 0) {
        message.kind = ModelMessage::ahead_of_migration;
        message.error = {.kind = DeliveryResult::failed, .error_signature = "key", .is_retryable = true};
      }
      messages.push_back(std::move(message));
    }
  }

  const Outage* find_outage(base::Instant time) const {
    const auto outage = std::ranges::find_if(
        outages, [&](const Outage& each) { return time >= each.start && time < each.end; });
    return outage == outages.end() ? nullptr : &*outage;
  }

  bool fifo;
  size_t batch_size;  // 1 models an HTTP sink, and more a SQL sink, which can make dry runs.
  size_t concurrency;
  uint32_t max_receives;
  base::Instant migration_at;
  base::Instant end_time;  // Of the last outage.
  std::vector<Outage> outages;
  std::vector<ModelMessage> messages;  // By arrival.
};

}  // namespace stockade::drain::sim
