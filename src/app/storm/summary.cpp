#include "app/storm/summary.h"

#include <cmath>

#include "app/commands/terminal.h"
#include "base/json_writer.h"
#include "base/metrics.h"

namespace stockade::app {
namespace {

constexpr auto shown_quantiles = std::to_array<std::pair<std::string_view, double>>(
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}});

double responses_a_second(const StormResult& result) {
  const uint64_t responses = result.answered.count() + result.rejected.count() + result.errors();
  return static_cast<double>(responses) / std::max(base::to_seconds(result.elapsed), 1e-6);
}

std::string count_row(std::string_view label, uint64_t count, Style style, std::string_view detail) {
  const std::string counted = fmt::format("  {:<9}{:>11}", label, grouped(count));
  return count == 0 ? styled(Style::dim, counted) + "\n"
                    : fmt::format("{}   {}\n", styled(style, counted), detail);
}

std::string quantile_cells(const Latencies& latencies) {
  std::string cells;
  for (const auto& [name, fraction] : shown_quantiles)
    cells += fmt::format("{} {:<9}", name, base::format_duration(latencies.quantile(fraction)));
  return std::string(base::trim(cells));
}

template <class Counts>
std::string listed(const Counts& counts) {
  std::string text;
  for (const auto& [what, count] : counts)
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", what, grouped(count));
  return base::printable(text);
}

std::string histogram_rows(const Latencies& latencies) {
  constexpr uint64_t bar_width = 40;
  std::vector<base::Duration> bounds(base::Histogram::upper_bounds.begin(),
                                     base::Histogram::upper_bounds.end());
  bounds.push_back(latencies.quantile(1));

  std::vector<std::pair<base::Duration, uint64_t>> rows;
  uint64_t below = 0;
  uint64_t tallest = 1;
  for (const base::Duration bound : bounds) {
    if (below == latencies.count()) break;
    const uint64_t count = latencies.count_up_to(bound) - below;
    if (count > 0 || !rows.empty()) rows.emplace_back(bound, count);
    below += count;
    tallest = std::max(tallest, count);
  }

  std::string text;
  for (const auto& [bound, count] : rows) {
    const std::string bar = repeated("█", (count * bar_width + tallest - 1) / tallest);
    text += fmt::format("  ≤ {:<7}{:>11}   {}\n", base::format_duration(bound), grouped(count),
                        styled(Style::cyan, bar));
  }
  return text;
}

void write_latencies(base::JsonWriter& json, const Latencies& latencies) {
  if (latencies.count() == 0) {
    json.raw("null");
    return;
  }
  json.begin_object();
  for (const auto& [name, fraction] : shown_quantiles)
    json.member(name, base::to_seconds(latencies.quantile(fraction)));
  json.end_object();
}

}  // namespace

std::string storm_progress(const StormResult& result) {
  return fmt::format("{:.1f}s  sent {}  answered {}  rejected {}  other {}", base::to_seconds(result.elapsed),
                     grouped(result.sent), grouped(result.answered.count()), grouped(result.rejected.count()),
                     grouped(result.errors() + result.failed()));
}

std::string storm_summary(const StormResult& result) {
  std::map<int, uint64_t> errors = result.statuses;
  std::erase_if(errors, [](const auto& entry) { return entry.first < 400 || is_rejection(entry.first); });

  std::string text =
      styled(Style::bold, fmt::format("{} requests in {}, {} responses a second", grouped(result.sent),
                                      base::format_duration(result.elapsed),
                                      grouped(std::llround(responses_a_second(result)))));
  text += "\n\n";
  text += count_row("answered", result.answered.count(), Style::green, quantile_cells(result.answered));
  text += count_row("rejected", result.rejected.count(), Style::yellow, quantile_cells(result.rejected));
  text += count_row("errors", result.errors(), Style::red, "status " + listed(errors));
  text += count_row("failed", result.failed(), Style::red, listed(result.failures));
  if (result.skipped > 0)
    text += count_row("skipped", result.skipped, Style::red, "every client was busy; raise --clients");
  if (result.answered.count() > 0)
    text += "\n" + styled(Style::bold, "Latency of answers") + "\n" + histogram_rows(result.answered);
  text.pop_back();
  return text;
}

std::string storm_json(const StormResult& result) {
  std::string out;
  base::JsonWriter json(out);
  json.begin_object().member("sent", result.sent).member("skipped", result.skipped);
  json.member("answered", result.answered.count()).member("rejected", result.rejected.count());
  json.member("errors", result.errors()).member("failed", result.failed());
  json.member("seconds", base::to_seconds(result.elapsed));
  json.member("responses_per_second", responses_a_second(result));
  json.key("statuses").begin_object();
  for (const auto& [status, count] : result.statuses) json.member(std::to_string(status), count);
  json.end_object().key("failures").begin_object();
  for (const auto& [cause, count] : result.failures) json.member(base::printable(cause), count);
  json.end_object();
  write_latencies(json.key("answered_seconds"), result.answered);
  write_latencies(json.key("rejected_seconds"), result.rejected);
  json.end_object();
  return out;
}

}  // namespace stockade::app
