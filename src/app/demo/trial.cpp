#include "app/demo/trial.h"

#include "app/commands/terminal.h"
#include "app/storm/summary.h"

namespace stockade::app {

base::Result<std::shared_ptr<net::Destination>> destination_at(const std::string& url) {
  const auto parsed = base::parse_url(url);
  if (!parsed) return std::unexpected(parsed.error());
  return net::Destination::make({*parsed});
}

base::Result<Trial> run_trial(const Herd& herd, Shop& shop, const Front& front,
                              const Signals& interruptions) {
  const auto destination = destination_at(front.url());
  if (!destination) return std::unexpected(destination.error());
  const uint64_t rows_before = shop.review_count();
  bool in_outage = herd.outage > 0s;
  if (const auto began = in_outage ? shop.begin_outage() : base::Result<>(); !began)
    return std::unexpected(began.error());

  Trial trial;
  const base::Instant started = base::now();
  const Storm storm(*destination, herd.plan);
  const auto is_over = [&] {
    if (!storm.finished() || in_outage) return false;
    return !herd.writes() || shop.review_count() - rows_before >= storm.result().answered.count() ||
           trial.elapsed > herd.outage + 2 * herd.plan.request.timeout;
  };
  while (!is_over() && !trial.interrupted) {
    trial.interrupted = interruptions.wait_for(10ms).has_value();
    trial.elapsed = base::now() - started;
    trial.samples.push_back({trial.elapsed, front.load().running});
    if (in_outage && trial.elapsed >= herd.outage) {
      shop.end_outage();
      in_outage = false;
    }
    if (trial.samples.size() % 20 == 0) show_progress("   " + storm_progress(storm.result()));
  }
  show_progress("");
  trial.clients = storm.result();
  trial.load = front.load();
  trial.rows_stored = shop.review_count() - rows_before;
  return trial;
}

}  // namespace stockade::app
