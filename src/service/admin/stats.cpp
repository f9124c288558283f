#include "service/admin/stats.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/json_writer.h"
#include "base/text.h"
#include "base/version.h"
#include "service/admin/quantile.h"

namespace stockade::service {
namespace {

void write_reading(base::JsonWriter& json, uint64_t count) { json.value(count); }

void write_reading(base::JsonWriter& json, double level) {
  // As 100000, where the shortest form is 1e+05.
  if (std::abs(level) < 0x1p53 && level == std::trunc(level)) {
    json.value(static_cast<int64_t>(level));
  } else {
    json.value(level);
  }
}

void write_reading(base::JsonWriter& json, const base::Metric::Latencies& latencies) {
  const auto rounded = [&](double fraction) {
    return std::round(quantile_of(*latencies, fraction) * 1e6) / 1e6;
  };
  json.begin_object().member("count", count_of(*latencies)).member("sum", base::to_seconds(latencies->sum));
  json.member("p50", rounded(0.5)).member("p90", rounded(0.9)).member("p99", rounded(0.99)).end_object();
}

void write_readings(base::JsonWriter& json, const base::MetricGroup& group) {
  for (const base::Metric& metric : group.metrics)
    std::visit([&](const auto& reading) { write_reading(json.key(metric.name), reading); }, metric.value);
  if (!group.problem.empty()) json.member("problem", base::printable(group.problem));
}

void write_health(base::JsonWriter& json, const base::Report& report, bool with_causes) {
  const auto is_well = [](const base::MetricGroup& group) { return group.problem.empty(); };
  json.member("status", std::ranges::all_of(report.groups, is_well) ? "ok" : "degraded");
  if (!with_causes) return;
  json.key("problems").begin_array();
  for (const base::MetricGroup& group : report.groups) {
    if (is_well(group)) continue;
    json.begin_object().member("kind", group.kind).member("name", group.name);
    json.member("problem", base::printable(group.problem)).end_object();
  }
  json.end_array();
}

}  // namespace

std::string stats_json(const base::Report& report) {
  std::map<std::string_view, std::vector<const base::MetricGroup*>> kinds;
  for (const base::MetricGroup& group : report.groups) kinds[group.kind].push_back(&group);

  std::string out;
  base::JsonWriter json(out);
  json.begin_object();
  if (const auto gateway = kinds.extract("gateway")) {
    for (const base::MetricGroup* group : gateway.mapped()) write_readings(json, *group);
  }
  json.member("version", base::version());
  write_health(json, report, true);
  for (const auto& [kind, groups] : kinds) {
    const bool named = groups.size() > 1 || !groups.front()->name.empty();
    json.key(std::string(kind) + (named ? "s" : "")).begin_object();
    for (const base::MetricGroup* group : groups) {
      if (named) json.key(group->name).begin_object();
      write_readings(json, *group);
      if (named) json.end_object();
    }
    json.end_object();
  }
  json.end_object();
  return out += '\n';
}

std::string health_json(const base::Report& report, bool with_causes) {
  std::string out;
  base::JsonWriter json(out);
  write_health(json.begin_object(), report, with_causes);
  json.end_object();
  return out += '\n';
}

}  // namespace stockade::service
