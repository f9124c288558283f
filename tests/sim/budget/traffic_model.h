#pragma once

#include <deque>
#include <functional>
#include <map>

#include "policy/scheduler.h"
#include "sim/budget/backend_model.h"

namespace stockade::sim {

using WorkDistribution = std::function<base::Duration(base::Random&)>;

WorkDistribution make_constant(base::Duration work);
WorkDistribution make_exponential(base::Duration mean);
WorkDistribution make_lognormal(base::Duration median, double sigma);
WorkDistribution make_bimodal(base::Duration usual, base::Duration slow, double slow_share);

// Clients that send one kind of request.
struct TrafficSource {
  WorkDistribution work;
  double rate = 0;          // Requests a second, at random times.
  bool repeats = false;     // Each response is followed by another request, as in long polling.
  bool streams = false;     // The response begins at once, and the work is its body.
  size_t client_count = 1;  // Addresses, which are no other source's.
  size_t path_count = 1;    // Path shapes, likewise.
  policy::Outcome outcome = policy::Outcome::ok;
  policy::Priority priority = policy::Priority::live;
  ResourceModel* resource = nullptr;  // Null for one without a capacity limit.
  policy::Lane* lane = nullptr;       // Null for a route of its own.
  base::Duration client_timeout = base::Duration::max();

  size_t started_count = 0;
  size_t served_count = 0;
  size_t prompt_count = 0;  // Served within a second of their arrival.
  size_t failed_count = 0;  // By the backend.
  std::map<policy::Refusal, size_t> refusals;
  base::Duration max_wait{};

  void reset_counts();
};

// The real scheduler between modelled clients and a modelled backend, on a clock that moves a millisecond a
// step. All of it follows from the seed.
class TrafficModel {
 public:
  static constexpr base::Duration timeout = 30s;

  explicit TrafficModel(const policy::BudgetSettings& settings, uint64_t seed = 7);

  // The defaults of an HTTP backend.
  static policy::BudgetSettings make_discovered_settings();

  ResourceModel& add_resource(size_t capacity, ResourceModel::Excess excess = ResourceModel::Excess::queued);
  // A source with a route of its own, as on a SQL backend.
  TrafficSource& add_route(TrafficSource source);
  // A source on the route `/*`, with paths of its own.
  TrafficSource& add_path(TrafficSource source);

  void send_burst(TrafficSource& source, size_t count);
  void run(base::Duration duration);

  base::Instant now{1h};
  size_t min_limit = SIZE_MAX;

 private:
  struct Request : policy::Waiting {
    TrafficSource* source = nullptr;
    base::Duration work{};
  };

  void dispatch();
  void start(policy::Operation operation, const std::vector<policy::Waiting*>& granted);
  void finish(policy::Operation operation, const std::vector<policy::Waiting*>& granted);

  base::Random traffic_random_;
  base::Random scheduler_random_;
  std::deque<Request> requests_;
  std::multimap<base::Instant, std::function<void()>> timers_;
  std::deque<TrafficSource> sources_;
  std::deque<ResourceModel> resources_;
  std::deque<policy::Lane> lanes_;

 public:
  policy::Scheduler scheduler;  // Last, because it links the lanes and must be destroyed before them.
};

}  // namespace stockade::sim
