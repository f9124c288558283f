#include "service/admin/prometheus.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/version.h"
#include "service/admin/activity.h"
#include "service/admin/process.h"

namespace stockade::service {
namespace {

std::string label_pair(std::string_view name, std::string_view value) {
  std::string pair = std::string(name) + "=\"";
  for (const char c : base::printable(value)) {
    if (c == '"' || c == '\\') pair += '\\';
    pair += c;
  }
  return pair += '"';
}

// The format wants all samples of a metric together, after one header.
class Families {
 public:
  void add(const std::string& name, std::string_view help, const std::string& label, uint64_t count) {
    sample(lines_of(name + "_total", help, "counter"), name + "_total", label, count);
  }

  void add(const std::string& name, std::string_view help, const std::string& label, double level) {
    sample(lines_of(name, help, "gauge"), name, label, level);
  }

  void add(const std::string& name, std::string_view help, const std::string& label,
           const base::Metric::Latencies& latencies) {
    std::string& lines = lines_of(name, help, "histogram");
    const auto& bounds = base::Histogram::upper_bounds;
    uint64_t count = 0;
    for (size_t i = 0; i < latencies->counts.size(); ++i) {
      const std::string bound = i < bounds.size() ? fmt::format("{}", base::to_seconds(bounds[i])) : "+Inf";
      sample(lines, name + "_bucket", label + (label.empty() ? "" : ",") + label_pair("le", bound),
             count += latencies->counts[i]);
    }
    sample(lines, name + "_sum", label, base::to_seconds(latencies->sum));
    sample(lines, name + "_count", label, count);
  }

  void add_seconds_counter(const std::string& name, std::string_view help, base::Duration total) {
    sample(lines_of(name, help, "counter"), name, "", base::to_seconds(total));
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, lines] : families_) all += lines;
    return all;
  }

 private:
  std::string& lines_of(const std::string& name, std::string_view help, std::string_view type) {
    std::string& lines = families_[name];
    if (lines.empty()) lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    return lines;
  }

  static void sample(std::string& lines, std::string_view name, std::string_view labels, auto value) {
    lines += labels.empty() ? fmt::format("{} {}\n", name, value)
                            : fmt::format("{}{{{}}} {}\n", name, labels, value);
  }

  std::map<std::string, std::string> families_;
};

std::vector<const base::MetricGroup*> groups_to_export(const base::Report& report) {
  std::map<std::string_view, std::vector<std::pair<Activity, const base::MetricGroup*>>> kinds;
  for (const base::MetricGroup& group : report.groups)
    kinds[group.kind].emplace_back(activity_of(group), &group);
  std::vector<const base::MetricGroup*> chosen;
  for (auto& [kind, groups] : kinds) {
    if (groups.size() > max_label_values) {
      std::ranges::stable_sort(groups, [](const auto& a, const auto& b) { return a.first > b.first; });
      groups.resize(max_label_values);
    }
    for (const auto& [activity, group] : groups) chosen.push_back(group);
  }
  return chosen;
}

}  // namespace

std::string prometheus_text(const base::Report& report) {
  Families families;
  const std::vector<const base::MetricGroup*> exported = groups_to_export(report);
  for (const base::MetricGroup* each : exported) {
    const base::MetricGroup& group = *each;
    // Every client library names the process's metrics alike, and dashboards rely on it.
    const std::string prefix = group.kind == "process" ? "process_" : fmt::format("stockade_{}_", group.kind);
    const std::string label = group.name.empty() ? "" : label_pair(group.kind, group.name);
    for (const base::Metric& metric : group.metrics) {
      std::visit(
          [&](const auto& value) {
            families.add(prefix + std::string(metric.name), metric.help, label, value);
          },
          metric.value);
    }
    if (group.problem.empty()) continue;
    families.add("stockade_problem", "1 for each part that is unhealthy now. /healthz says why.",
                 label_pair("kind", group.kind) + "," + label_pair("name", group.name), 1.0);
  }
  const auto omitted = static_cast<double>(report.groups.size() - exported.size());
  families.add("stockade_omitted_groups", "Queues and the like left out to bound the labels.", "", omitted);
  families.add("stockade_build_info", "The running version.", label_pair("version", base::version()), 1.0);
  families.add_seconds_counter("process_cpu_seconds_total", "User and system CPU time.", process_cpu_time());
  return families.text();
}

}  // namespace stockade::service
