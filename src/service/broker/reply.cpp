#include "service/broker/reply.h"

#include <algorithm>
#include <utility>

namespace stockade::service {

void give_answers(std::vector<HeldAnswer> answers, const std::optional<queue::Refusal>& failure) {
  while (!answers.empty()) {
    net::Loop* loop = answers.front().loop;
    std::vector<HeldAnswer> own;
    own.reserve(answers.size());
    for (HeldAnswer& answer : std::exchange(answers, {}))
      (answer.loop == loop ? own : answers).push_back(std::move(answer));
    loop->post([own = std::move(own), failure]() mutable {
      for (HeldAnswer& answer : own) answer.give(failure ? &*failure : nullptr);
    });
  }
}

}  // namespace stockade::service
