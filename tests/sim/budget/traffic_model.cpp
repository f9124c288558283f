#include "sim/budget/traffic_model.h"

#include <cmath>
#include <numbers>

#include "base/error.h"

namespace stockade::sim {

using base::Duration;
using policy::Outcome;

WorkDistribution make_constant(Duration work) {
  return [=](base::Random&) { return work; };
}

WorkDistribution make_exponential(Duration mean) {
  return [=](base::Random& random) {
    return base::from_seconds(-base::to_seconds(mean) * std::log(1 - random.fraction()));
  };
}

WorkDistribution make_lognormal(Duration median, double sigma) {
  return [=](base::Random& random) {
    const double radius = std::sqrt(-2 * std::log(1 - random.fraction()));
    const double normal = radius * std::cos(2 * std::numbers::pi * random.fraction());
    return base::from_seconds(base::to_seconds(median) * std::exp(sigma * normal));
  };
}

WorkDistribution make_bimodal(Duration usual, Duration slow, double slow_share) {
  return [=](base::Random& random) { return random.fraction() < slow_share ? slow : usual; };
}

void TrafficSource::reset_counts() {
  started_count = served_count = prompt_count = failed_count = 0;
  refusals.clear();
  max_wait = {};
}

TrafficModel::TrafficModel(const policy::BudgetSettings& settings, uint64_t seed)
    : traffic_random_(seed), scheduler_random_(~seed), resources_(1), lanes_(1), scheduler(settings) {}

policy::BudgetSettings TrafficModel::make_discovered_settings() {
  return {.max_concurrency = policy::BudgetSettings::max_discovered_limit, .discovers_limit = true};
}

ResourceModel& TrafficModel::add_resource(size_t capacity, ResourceModel::Excess excess) {
  return resources_.emplace_back(capacity, excess);
}

TrafficSource& TrafficModel::add_route(TrafficSource source) {
  source.lane = &lanes_.emplace_back();
  scheduler.set_route_count(lanes_.size() - 1);
  return sources_.emplace_back(std::move(source));
}

TrafficSource& TrafficModel::add_path(TrafficSource source) {
  source.lane = &lanes_.front();
  return sources_.emplace_back(std::move(source));
}

void TrafficModel::send_burst(TrafficSource& source, size_t count) {
  const auto index = static_cast<uint64_t>(
      std::ranges::find(sources_, &source, [](TrafficSource& each) { return &each; }) - sources_.begin());
  for (; count > 0; --count) {
    Request& request = requests_.emplace_back();
    request.source = &source;
    request.work = source.work(traffic_random_);
    request.request_class.address = index << 32 | traffic_random_.below(source.client_count);
    if (source.lane == &lanes_.front())
      request.request_class.path_shape =
          fmt::format("/{}/{}", index, traffic_random_.below(source.path_count));
    if (const auto refusal = scheduler.enqueue(*source.lane, request, source.priority, now)) {
      ++source.refusals[*refusal];
    } else if (source.client_timeout != Duration::max()) {
      timers_.emplace(now + source.client_timeout, [this, &request] {
        if (request.is_linked()) scheduler.withdraw(request, now);
      });
    }
    dispatch();
  }
}

void TrafficModel::run(Duration duration) {
  for (const base::Instant end = now + duration; now < end;) {
    now += 1ms;
    for (ResourceModel& resource : resources_) resource.advance(1ms);
    while (!timers_.empty() && timers_.begin()->first <= now) timers_.extract(timers_.begin()).mapped()();
    for (TrafficSource& source : sources_) {
      if (source.rate == 0) continue;
      // A Poisson process.
      for (double left = source.rate / 1000; (left += std::log(1 - traffic_random_.fraction())) > 0;)
        send_burst(source, 1);
    }
    if (scheduler.waiting() > 0) {
      dispatch();
      for (const auto& [waiting, refusal] : scheduler.tick(now))
        ++static_cast<Request*>(waiting)->source->refusals[refusal];
    }
    min_limit = std::min(min_limit, scheduler.limit());
  }
}

void TrafficModel::dispatch() {
  std::vector<policy::Waiting*> granted;
  while (const auto operation = scheduler.grant_next(now, granted))
    start(*operation, std::exchange(granted, {}));
}

void TrafficModel::start(policy::Operation operation, const std::vector<policy::Waiting*>& granted) {
  base::invariant(scheduler.in_use() <= scheduler.ceiling(), "the ceiling holds");
  const auto& request = *static_cast<Request*>(granted.front());
  TrafficSource& source = *request.source;
  source.max_wait = std::max(source.max_wait, now - request.since);
  ++source.started_count;
  if (source.streams) scheduler.begin_response(operation);

  const auto has_ended = std::make_shared<bool>(false);
  const auto end = [this, operation, granted, has_ended](Outcome outcome) {
    if (std::exchange(*has_ended, true)) return;
    policy::Operation ended = operation;
    ended.outcome = outcome;
    finish(ended, granted);
  };
  if (source.resource != nullptr || request.work >= timeout)
    timers_.emplace(now + timeout, [end] { end(Outcome::timeout); });
  (source.resource != nullptr ? *source.resource : resources_.front())
      .submit(std::max<Duration>(request.work, 1ms), [end, outcome = source.outcome](bool was_served) {
        end(was_served ? outcome : Outcome::overload);
      });
}

void TrafficModel::finish(policy::Operation operation, const std::vector<policy::Waiting*>& granted) {
  TrafficSource& source = *static_cast<Request*>(granted.front())->source;
  operation.latency = now - operation.granted;
  for (const policy::Waiting* waiting : granted) {
    ++(operation.outcome == Outcome::ok ? source.served_count : source.failed_count);
    if (operation.outcome == Outcome::ok && now - waiting->since <= 1s) ++source.prompt_count;
  }
  scheduler.end(*source.lane, operation, now, scheduler_random_);
  dispatch();
  if (source.repeats) send_burst(source, granted.size());
}

}  // namespace stockade::sim
