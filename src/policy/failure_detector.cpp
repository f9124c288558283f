#include "policy/failure_detector.h"

#include <algorithm>

namespace stockade::policy {
namespace {

constexpr size_t full_window_size = 16;
constexpr size_t min_window_size = 3;
constexpr base::Duration window_duration = 200ms;
constexpr base::Duration success_memory = 10s;
constexpr size_t max_isolated_clients = 2;

}  // namespace

FailureDetector::Evidence FailureDetector::on_end(const RunningOperation& running, const Operation& operation,
                                                  base::Instant now) {
  const bool failed = operation.outcome != Outcome::ok;
  std::optional<uint64_t>& blocked_client = blocked_clients_[running.client % blocked_clients_.size()];
  if (!failed) {
    if (blocked_client == running.client) blocked_client.reset();
    client_successes_.record(running.client, now);
    class_successes_.record(running.work_class.get(), now);
    if (running.concurrency >= max_success_concurrency_ || now - max_success_time_ > 1s) {
      max_success_concurrency_ = running.concurrency;
      max_success_time_ = now;
    }
    if (window_.failure_count == 0) return Evidence::none;
    ++window_.success_count;
  } else {
    if (running.concurrency <= 1) blocked_client = running.client;
    // It started under a limit that has been lowered since.
    if (running.granted <= last_evidence_) return Evidence::none;
    if (window_.failure_count++ == 0) {
      window_.opened = running.granted;
      window_.failed_class = running.work_class.get();
    }
    if (window_.failed_class != running.work_class.get()) window_.failed_class = nullptr;
    std::vector<uint64_t>& clients = window_.failed_clients;
    if (clients.size() <= max_isolated_clients && !std::ranges::contains(clients, running.client))
      clients.push_back(running.client);
    window_.min_failure_concurrency = std::min(window_.min_failure_concurrency, running.concurrency);
    window_.failure_time += operation.latency;
    window_.blocked_client_failure_count += blocked_client == running.client ? 1 : 0;
    window_.broken_count += operation.outcome == Outcome::broken ? 1 : 0;
    window_.timeout_count += operation.outcome == Outcome::timeout ? 1 : 0;
  }

  const size_t size = window_.success_count + window_.failure_count;
  if (size < (now - window_.opened >= window_duration ? min_window_size : full_window_size))
    return Evidence::none;
  const Evidence evidence = evaluate_window(now);
  window_ = {};
  if (evidence != Evidence::none) last_evidence_ = now;
  return evidence;
}

FailureDetector::Evidence FailureDetector::evaluate_window(base::Instant now) const {
  const Window& window = window_;
  if (window.failure_count <= window.success_count) return Evidence::none;
  const base::Instant lately = now - success_memory;
  if (window.failed_clients.size() <= max_isolated_clients &&
      client_successes_.get_other_than(window.failed_clients.front()) > lately)
    return Evidence::none;
  if (window.failed_class != nullptr && class_successes_.get_other_than(window.failed_class) > lately)
    return Evidence::none;
  if (window.timeout_count > window.failure_count / 2) return Evidence::timing_out;
  // A refusal may be a policy, but a reset of every connection is not.
  if (window.broken_count == window.failure_count && window.success_count == 0) return Evidence::rejecting;

  const bool is_concurrency_safe =
      now - max_success_time_ < 2s && window.min_failure_concurrency <= max_success_concurrency_;
  const bool are_clients_blocked = window.blocked_client_failure_count > window.failure_count / 2;
  const bool is_unrelated_to_load =
      (is_concurrency_safe || are_clients_blocked) && window.failure_time < (now - window.opened) / 2;
  return is_unrelated_to_load ? Evidence::none : Evidence::rejecting;
}

}  // namespace stockade::policy
