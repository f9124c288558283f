#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "net/loop.h"
#include "queue/refusal.h"

namespace stockade::service {

// An answer that is ready, unless what it waits for fails.
struct HeldAnswer {
  net::Loop* loop;
  std::move_only_function<void(const queue::Refusal* failure)> give;
};

// Gives the answers, waking each loop once.
void give_answers(std::vector<HeldAnswer> answers, const std::optional<queue::Refusal>& failure);

// A callback and the loop that it belongs to. It is used once.
template <class T = void>
class Reply {
 public:
  using Done = std::move_only_function<void(queue::Outcome<T>)>;

  Reply(net::Loop& loop, Done done) : loop_(&loop), done_(std::move(done)) {}

  void give(queue::Outcome<T> outcome) {
    loop_->post(
        [done = std::move(done_), outcome = std::move(outcome)]() mutable { done(std::move(outcome)); });
  }

  HeldAnswer hold(queue::Outcome<T> outcome) {
    return {loop_,
            [done = std::move(done_), outcome = std::move(outcome)](const queue::Refusal* failure) mutable {
              if (failure != nullptr) outcome = std::unexpected(*failure);
              done(std::move(outcome));
            }};
  }

 private:
  net::Loop* loop_;
  Done done_;
};

}  // namespace stockade::service
