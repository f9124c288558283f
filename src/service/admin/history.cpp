#include "service/admin/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json_writer.h"
#include "service/admin/activity.h"
#include "service/admin/quantile.h"

namespace stockade::service {
namespace {

using Charted = std::pair<std::string_view, std::string_view>;

constexpr size_t seconds_kept_when_idle = 60;

// Kind and metric.
constexpr auto charted_metrics = std::to_array<Charted>({
    {"gateway", "requests"},
    {"gateway", "backend_operations"},
    {"gateway", "cache_hits"},
    {"gateway", "collapsed"},
    {"gateway", "rejected"},
    {"backend", "limit"},
    {"backend", "in_use"},
    {"backend", "batched"},
    {"backend", "circuit_open"},
    {"backend", "latency_seconds"},
    {"queue", "depth"},
    {"queue", "in_flight"},
    {"queue", "oldest_age_seconds"},
});

bool is_charted(std::string_view kind, std::string_view metric) {
  return std::ranges::contains(charted_metrics, Charted{kind, metric});
}

// A count that has fallen belongs to a component that was made anew.
uint64_t growth(uint64_t before, uint64_t after) { return after >= before ? after - before : after; }

}  // namespace

void History::Series::push(double value, size_t times) {
  values.insert(values.end(), std::min(times, length), static_cast<float>(value));
  while (values.size() > length) values.pop_front();
}

float History::Series::point(size_t newest_age, size_t oldest_age) const {
  float sum = 0;
  float highest = NAN;
  oldest_age = std::min(oldest_age, values.size() - 1);
  for (size_t age = newest_age; age <= oldest_age; ++age) {
    sum += values[values.size() - 1 - age];
    highest = std::fmax(highest, values[values.size() - 1 - age]);
  }
  return is_rate ? sum / static_cast<float>(oldest_age - newest_age + 1) : highest;
}

void History::Group::add(const base::Metric& metric, size_t seconds, double interval) {
  const std::string name(metric.name);
  auto& last = last_readings.try_emplace(metric.name, metric.value).first->second;
  if (const auto* count = std::get_if<uint64_t>(&metric.value)) {
    series[name].is_rate = true;
    series[name].push(static_cast<double>(growth(std::get<uint64_t>(last), *count)) / interval, seconds);
  } else if (const auto* level = std::get_if<double>(&metric.value)) {
    series[name].push(*level, seconds);
  } else {
    auto recent = *std::get<base::Metric::Latencies>(metric.value);
    std::ranges::transform(std::get<base::Metric::Latencies>(last)->counts, recent.counts,
                           recent.counts.begin(), growth);
    series[name + ".p50"].push(quantile_of(recent, 0.5), seconds);
    series[name + ".p99"].push(quantile_of(recent, 0.99), seconds);
  }
  last = metric.value;
}

History::Group* History::place_for(const base::MetricGroup& readings, size_t second) {
  if (!std::ranges::contains(charted_metrics, readings.kind, &Charted::first)) return nullptr;
  const bool busy = activity_of(readings) >= Activity::busy;
  Groups& groups = kinds_[readings.kind];
  if (groups.size() >= max_groups_of_a_kind && !groups.contains(readings.name)) {
    if (!busy) return nullptr;
    const auto idlest =
        std::ranges::min_element(groups, {}, [](const auto& entry) { return entry.second.kept_until; });
    if (idlest->second.kept_until > second) return nullptr;
    groups.erase(idlest);
  }
  Group& group = groups[readings.name];
  group.seen_at = second;
  if (busy) group.kept_until = second + seconds_kept_when_idle;
  return &group;
}

void History::add(const base::Report& report, base::Instant now) {
  const bool first = !origin_;
  if (first) origin_ = now;
  // A timer may fire a little early.
  const auto second = static_cast<size_t>((now - *origin_ + 100ms) / 1s);
  if (!first && second == seconds_) return;
  const double interval = first ? 1 : base::to_seconds(now - sampled_at_);

  for (const base::MetricGroup& readings : report.groups) {
    Group* group = place_for(readings, second);
    if (group == nullptr) continue;
    for (const base::Metric& metric : readings.metrics) {
      if (is_charted(readings.kind, metric.name)) group->add(metric, second - seconds_, interval);
    }
  }
  for (auto& [kind, groups] : kinds_)
    std::erase_if(groups, [&](const auto& entry) { return entry.second.seen_at != second; });
  seconds_ = second;
  sampled_at_ = now;
}

std::string History::json(size_t seconds) const {
  const size_t step = (seconds + max_points - 1) / max_points;
  const size_t points = seconds / step;
  // Points keep their bounds as time goes on, or a chart would shimmer: only the newest is partial.
  const size_t newest_length = (seconds_ + step - 1) % step + 1;

  std::string out;
  base::JsonWriter json(out);
  const auto write = [&](const Series& series) {
    json.begin_array();
    for (size_t back = points; back-- > 0;) {
      const size_t oldest_age = newest_length - 1 + back * step;
      const size_t newest_age = back == 0 ? 0 : oldest_age + 1 - step;
      if (newest_age >= series.values.size()) continue;
      const float value = series.point(newest_age, oldest_age);
      json.raw(std::isfinite(value) ? fmt::format("{:.6g}", value) : "null");
    }
    json.end_array();
  };
  json.begin_object().member("step", step).member("points", points).key("series").begin_object();
  for (const auto& [kind, groups] : kinds_) {
    json.key(kind).begin_object();
    for (const auto& [name, group] : groups) {
      json.key(name).begin_object();
      for (const auto& [metric, series] : group.series) {
        json.key(metric);
        write(series);
      }
      json.end_object();
    }
    json.end_object();
  }
  json.end_object().end_object();
  return out;
}

}  // namespace stockade::service
