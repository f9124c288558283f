#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/time.h"

namespace stockade::app {

// Holds signals back until they are asked for. Make it before starting any thread.
class Signals {
 public:
  explicit Signals(std::initializer_list<int> numbers);

  int wait() const;
  std::optional<int> wait_for(base::Duration limit) const;

  // From now on they have their usual effect, so that a second Ctrl-C ends a slow shutdown.
  static void release(std::initializer_list<int> numbers);

 private:
  sigset_t held_;
};

}  // namespace stockade::app
