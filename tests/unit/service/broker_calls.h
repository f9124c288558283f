#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <future>

#include "service/broker/broker.h"

namespace stockade::service {

template <class T, class Result, class Call>
std::future<queue::Outcome<T>> start_call(Broker& broker, Result (Broker::*method)(Call, Broker::Done<T>),
                                          std::type_identity_t<Call> call) {
  std::promise<queue::Outcome<T>> promise;
  auto future = promise.get_future();
  (broker.*method)(std::move(call), [promise = std::move(promise)](queue::Outcome<T> outcome) mutable {
    promise.set_value(std::move(outcome));
  });
  return future;
}

class StoreFolder {
 public:
  StoreFolder() { base::invariant(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made"); }
  ~StoreFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& file) const { return path_ + '/' + file; }

 private:
  std::string path_ = testing::TempDir() + "stockade-XXXXXX";
};

}  // namespace stockade::service
