#include "app/demo/comparison.h"

#include "app/commands/terminal.h"
#include "app/storm/summary.h"

namespace stockade::app {
namespace {

constexpr size_t chart_columns = 56;
constexpr size_t chart_rows = 3;
constexpr std::array eighths{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

std::string table_row(std::string_view label, const Comparison& both, auto cell) {
  return fmt::format("   {:<34}{:>20}{}\n", label, cell(both.unprotected),
                     styled(Style::green, fmt::format("{:>20}", cell(both.stockade))));
}

std::string median_and_tail(const Latencies& latencies) {
  if (latencies.count() == 0) return "-";
  return base::format_duration(latencies.quantile(0.5)) + " / " +
         base::format_duration(latencies.quantile(0.99));
}

std::string table_text(const Herd& herd, const Comparison& both) {
  std::string text =
      styled(Style::bold, fmt::format("   {:>54}{:>20}", "unprotected", "with Stockade")) + "\n";
  const auto row = [&](std::string_view label, auto cell) { text += table_row(label, both, cell); };
  row("clients answered", [](const Trial& t) { return grouped(t.clients.answered.count()); });
  row("clients that gave up",
      [](const Trial& t) { return grouped(t.clients.sent - t.clients.answered.count()); });
  row("requests rejected", [](const Trial& t) { return grouped(t.clients.rejected.count()); });
  row("backend operations", [](const Trial& t) { return grouped(t.load.operations); });
  row("peak concurrency", [](const Trial& t) { return grouped(t.load.peak); });
  row("latency of answers, p50 / p99", [](const Trial& t) { return median_and_tail(t.clients.answered); });
  row("latency of rejections, p50 / p99", [](const Trial& t) { return median_and_tail(t.clients.rejected); });
  if (herd.writes()) {
    row("rows in the table", [](const Trial& t) {
      return fmt::format("{} by {}", grouped(t.rows_stored), base::format_duration(t.elapsed));
    });
  }
  return text;
}

// The most operations seen in each column of time, in eighths of a row. Any load at all shows.
std::array<size_t, chart_columns> column_heights(const Trial& trial, base::Duration span, size_t top) {
  std::array<size_t, chart_columns> heights{};
  size_t first = 0;
  for (const auto& [at, running] : trial.samples) {
    const size_t last = std::min(chart_columns - 1, static_cast<size_t>(at * int64_t{chart_columns} / span));
    for (size_t column = std::min(first, last); column <= last; ++column)
      heights[column] = std::max(heights[column], (running * chart_rows * 8 + top - 1) / top);
    first = last + 1;
  }
  return heights;
}

std::string chart_bars(std::string_view label, Style style, const Trial& trial, base::Duration span,
                       size_t top) {
  const auto heights = column_heights(trial, span, top);
  const size_t rows = std::max<size_t>(1, (std::ranges::max(heights) + 7) / 8);
  std::string text;
  for (size_t row = rows; row-- > 0;) {
    std::string bars;
    for (const size_t height : heights) bars += eighths[std::clamp(height, row * 8, row * 8 + 8) - row * 8];
    bars.erase(bars.find_last_not_of(' ') + 1);
    text += fmt::format("   {:<14}{:>3} {}{}\n", row == 0 ? label : "",
                        row + 1 == rows ? std::to_string(trial.load.peak) : "", row + 1 == rows ? "┤" : "│",
                        styled(style, bars));
  }
  return text;
}

std::string chart_text(const Comparison& both) {
  const base::Duration span =
      std::max({both.unprotected.elapsed, both.stockade.elapsed, base::Duration(1ms)});
  const size_t top = std::max({both.unprotected.load.peak, both.stockade.load.peak, size_t{1}});
  return styled(Style::dim, "   Operations running on the database") + "\n" +
         chart_bars("unprotected", Style::red, both.unprotected, span, top) +
         chart_bars("with Stockade", Style::green, both.stockade, span, top) +
         styled(Style::dim, fmt::format("{:21}0s{:>{}}", "", base::format_duration(span), chart_columns - 1));
}

void write_trial(base::JsonWriter& json, const Trial& trial) {
  json.begin_object().key("clients").raw(storm_json(trial.clients));
  json.member("backend_operations", trial.load.operations).member("peak_concurrency", trial.load.peak);
  json.member("rows_stored", trial.rows_stored)
      .member("seconds", base::to_seconds(trial.elapsed))
      .end_object();
}

}  // namespace

std::string comparison_text(const Herd& herd, const Comparison& comparison) {
  return table_text(herd, comparison) + "\n" + chart_text(comparison);
}

void write_comparison(base::JsonWriter& json, const Comparison& comparison) {
  write_trial(json.begin_object().key("unprotected"), comparison.unprotected);
  write_trial(json.key("stockade"), comparison.stockade);
  json.end_object();
}

}  // namespace stockade::app
