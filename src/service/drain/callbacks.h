#pragma once

#include <memory>
#include <utility>

#include "net/loop.h"

namespace stockade::drain {

// A member that lets its owner hand out callbacks which do nothing once the owner is gone. The callbacks run,
// and the owner is destroyed, on one loop.
class Lifeline {
 public:
  auto guard(auto callback) const {
    return [alive = std::weak_ptr(token_), callback = std::move(callback)](auto&&... args) mutable {
      if (!alive.expired()) callback(std::forward<decltype(args)>(args)...);
    };
  }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

// Shared by several calls in progress: posts `done` when the last of them lets go.
class Join {
 public:
  Join(net::Loop& loop, net::Task done) : loop_(loop), done_(std::move(done)) {}
  Join(const Join&) = delete;
  Join& operator=(const Join&) = delete;
  ~Join() { loop_.post(std::move(done_)); }

 private:
  net::Loop& loop_;
  net::Task done_;
};

}  // namespace stockade::drain
