#include "app/demo/watch.h"

#include "app/commands/terminal.h"
#include "app/demo/trial.h"
#include "app/server.h"

namespace stockade::app {
namespace {

constexpr base::Duration scene_length = 6s;

StormPlan steady(net::OutgoingRequest request, double rate, base::Duration duration, size_t clients) {
  return {.request = std::move(request),
          .clients = clients,
          .requests = UINT64_MAX,
          .duration = duration,
          .rate = rate};
}

std::vector<Herd> scenes(size_t clients) {
  const auto crowd = static_cast<double>(clients);
  const net::OutgoingRequest review{.method = "POST",
                                    .target = "/reviews",
                                    .headers = std::string(net::json_content_type),
                                    .body = R"({"product":{key},"stars":5})"};
  net::OutgoingRequest bad_review = review;
  bad_review.body = R"({"product":{key},"stars":11})";
  return {
      {.title = "a crowd on one page",
       .plan = {.request = {.target = "/best-sellers"},
                .clients = clients,
                .requests = 3 * clients,
                .imitates_browsers = true}},
      {.title = "reviews that break a constraint",
       .plan = {.request = bad_review, .clients = 3, .requests = 3}},
      {.title = "a crowd on different pages",
       .plan = {.request = {.target = "/also-bought/{key}"}, .clients = clients, .requests = clients}},
      {.title = "writes during an outage", .plan = steady(review, crowd / 4, 4s, clients), .outage = 4s},
      {.title = "one greedy client", .plan = steady({.target = "/export"}, crowd / 3, 4s, clients)},
  };
}

}  // namespace

base::Result<> watch_herds(Shop& shop, std::string_view admin, size_t clients, base::Duration duration,
                           const Signals& interruptions) {
  auto config = shop.stockade_config(true, admin);
  if (!config) return std::unexpected(config.error());
  const auto server = Server::start(std::move(*config));
  if (!server) return std::unexpected(server.error());
  const auto gateway = destination_at((*server)->url("gateway"));
  if (!gateway) return std::unexpected(gateway.error());
  print_line("Open the dashboard: " + styled(Style::bold, (*server)->url("admin") + "/"));
  print_line(fmt::format("Herds keep coming for {}, or until Ctrl-C.\n", base::format_duration(duration)));

  StormPlan browsing = steady({.target = "/also-bought/{key}"}, 200, duration, 50);
  browsing.keys = 40;
  std::optional<Storm> shoppers(std::in_place, *gateway, browsing);
  const std::vector<Herd> herds = scenes(clients);
  const base::Instant end = base::now() + duration;
  const auto interrupted_in = [&](base::Duration time) {
    return interruptions.wait_for(std::max<base::Duration>(0s, std::min(time, end - base::now()))) ||
           base::now() >= end;
  };
  for (size_t turn = 0;; ++turn) {
    const Herd& herd = herds[turn % herds.size()];
    if (herd.outage > 0s) {
      if (auto began = shop.begin_outage(); !began) return began;
    }
    const Storm storm(*gateway, herd.plan);
    bool stopping = interrupted_in(herd.outage);
    shop.end_outage();
    stopping = stopping || interrupted_in(scene_length - herd.outage);
    while (!storm.finished() && !stopping) stopping = interrupted_in(100ms);
    if (stopping) break;
    const StormResult result = storm.result();
    print_line(fmt::format("  {:<34}{:>7} answered {:>7} rejected", herd.title,
                           grouped(result.answered.count()), grouped(result.rejected.count())));
  }
  shoppers.reset();
  (*server)->shut_down();
  return {};
}

}  // namespace stockade::app
