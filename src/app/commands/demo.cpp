#include "app/commands/demo.h"

#include <unistd.h>

#include "app/config/units.h"
#include "app/demo/comparison.h"
#include "app/demo/watch.h"
#include "app/server.h"
#include "base/log.h"

namespace stockade::app {
namespace {

constexpr base::Duration client_patience = 10s;
constexpr base::Duration outage_length = 3s;
// For the unprotected front's connections, each with its log and a file to sort in, and for listeners.
constexpr size_t demo_spare_descriptors = 400;

std::vector<Herd> demo_herds(Shop& shop, size_t clients) {
  const auto plan = [&](net::OutgoingRequest request) {
    request.timeout = client_patience;
    const bool is_navigation = request.method == "GET";
    return StormPlan{.request = std::move(request),
                     .clients = clients,
                     .requests = clients,
                     .retry = true,
                     .imitates_browsers = is_navigation};
  };
  const auto cost = [&](std::string_view sql) { return base::format_duration(shop.time_alone(sql)); };
  return {
      {.id = "hot_key",
       .title = "One hot key",
       .story = fmt::format("{} browsers ask for the best sellers at once. The query takes {}.\n"
                            "   Stockade runs it for the first, and the others share the answer.",
                            grouped(clients), cost(Shop::best_sellers_sql)),
       .plan = plan({.target = "/best-sellers"})},
      {.id = "distinct_keys",
       .title = "Distinct keys",
       .story =
           fmt::format("{} browsers each ask about a different product, at {} a query.\n"
                       "   Nothing can be shared, so Stockade lines them up for {} connections.\n"
                       "   SQLite still runs every query; PostgreSQL would get them many to a statement.",
                       grouped(clients), cost(Shop::also_bought_sql), Shop::budget),
       .plan = plan({.target = "/also-bought/{key}"})},
      {.id = "writes_in_outage",
       .title = "Writes during an outage",
       .story = fmt::format("{} clients post a review while the database is locked for {}.\n"
                            "   Stockade answers once each is on its disk, and inserts them afterwards.",
                            grouped(clients), base::format_duration(outage_length)),
       .plan = plan({.method = "POST",
                     .target = "/reviews",
                     .headers = std::string(net::json_content_type),
                     .body = R"({"product":{key},"stars":5})"}),
       .outage = outage_length},
  };
}

std::string introduction() {
  return fmt::format(
      "{}\n\n"
      "Three herds hit a shop's SQLite database of {} orders, over real HTTP.\n"
      "Each meets an unprotected service first, which runs a query for each request\n"
      "on up to {} connections, and then Stockade. A rejected client retries at once,\n"
      "and gives up after {}. Every figure is measured now, with clients, server and\n"
      "database sharing this machine's {} cores.",
      styled(Style::bold, "Stockade demo"), grouped(Shop::orders), unprotected_connections,
      base::format_duration(client_patience), available_cores());
}

std::string next_steps() {
  const std::string program = program_invocation_name;
  const auto step = [&](std::string_view purpose, std::string_view arguments) {
    return fmt::format("\n   {}\n     {}", purpose,
                       styled(Style::cyan, program + " " + std::string(arguments)));
  };
  return "\n" + styled(Style::bold, "Put it in front of your own service") +
         step("Shield it. Clients use port 8080, and the dashboard is on port 9901:",
              "serve --origin http://127.0.0.1:3000") +
         step("Rehearse a herd:", "storm http://127.0.0.1:8080/ --clients 2000 --browsers") +
         step("Write a configuration, to add SQL routes and queues:", "init") +
         step("Or watch more herds on the dashboard first:", "demo --watch");
}

base::Result<Trial> trial_behind(const base::Result<std::unique_ptr<Front>>& front, const Herd& herd,
                                 Shop& shop, const Signals& signals) {
  if (!front) return std::unexpected(front.error());
  auto trial = run_trial(herd, shop, **front, signals);
  if (trial && trial->interrupted) return base::fail("interrupted");
  return trial;
}

base::Result<> compare_herds(Shop& shop, size_t clients, bool as_json, const Signals& signals) {
  const auto say = [&](const std::string& text) {
    if (!as_json) print_line(text);
  };
  std::string figures;
  base::JsonWriter json(figures);
  json.begin_object();
  say(introduction());
  size_t number = 0;
  for (const Herd& herd : demo_herds(shop, clients)) {
    say(fmt::format("\n{}\n   {}\n", styled(Style::bold, fmt::format("{}. {}", ++number, herd.title)),
                    herd.story));
    auto unprotected = trial_behind(start_unprotected(shop), herd, shop, signals);
    if (!unprotected) return std::unexpected(unprotected.error());
    auto stockade = trial_behind(start_stockade(shop, herd.writes()), herd, shop, signals);
    if (!stockade) return std::unexpected(stockade.error());
    const Comparison comparison{std::move(*unprotected), std::move(*stockade)};
    say(comparison_text(herd, comparison));
    write_comparison(json.key(herd.id), comparison);
  }
  json.end_object();
  print_line(as_json ? figures : next_steps());
  return {};
}

}  // namespace

ExitCode run_demo(const DemoOptions& options) {
  const auto duration = parse_duration(options.duration);
  if (!duration) return complain({"--duration: " + duration.error().message}, exit_usage);
  if (const auto admin = net::Address::parse(options.admin); !admin || !admin->ip.is_loopback())
    return complain({"--admin: expected a loopback address, such as 127.0.0.1:9901"}, exit_usage);

  // Both ends of every connection are in this process.
  const size_t descriptors = std::max(raise_descriptor_limit(), demo_spare_descriptors + 200);
  const size_t clients = std::min(options.clients, (descriptors - demo_spare_descriptors) / 2);
  if (clients < options.clients && !options.json)
    print_line(fmt::format("The limit on open files (ulimit -Hn) allows only {} clients.\n", clients));

  const Signals signals{SIGINT, SIGTERM, SIGHUP};
  base::configure_log(base::LogLevel::off, base::LogFormat::text);
  const auto shop = Shop::open();
  if (!shop) return complain(shop.error());
  const auto done = options.watch ? watch_herds(**shop, options.admin, clients, *duration, signals)
                                  : compare_herds(**shop, clients, options.json, signals);
  return done ? exit_ok : complain(done.error());
}

}  // namespace stockade::app
