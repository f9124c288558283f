#include "app/commands/signals.h"

namespace stockade::app {
namespace {

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

}  // namespace

Signals::Signals(std::initializer_list<int> numbers) : held_(signal_set(numbers)) {
  pthread_sigmask(SIG_BLOCK, &held_, nullptr);
}

int Signals::wait() const {
  int number = 0;
  sigwait(&held_, &number);
  return number;
}

std::optional<int> Signals::wait_for(base::Duration limit) const {
  const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = (limit % 1s).count()};
  const int number = sigtimedwait(&held_, nullptr, &timeout);
  return number > 0 ? std::optional(number) : std::nullopt;
}

void Signals::release(std::initializer_list<int> numbers) {
  const sigset_t set = signal_set(numbers);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

}  // namespace stockade::app
