#include "app/commands/storm.h"

#include "app/commands/signals.h"
#include "app/config/units.h"
#include "app/server.h"
#include "app/storm/summary.h"

namespace stockade::app {
namespace {

constexpr base::Duration longest_storm = 1h;
constexpr size_t spare_descriptors = 64;

struct StormTarget {
  base::Url server;
  std::string target;
};

// The target is kept from the URL parser, which would refuse "{key}".
base::Result<StormTarget> split_target(std::string url) {
  url.erase(std::min(url.find('#'), url.size()));
  const size_t end = std::min(url.find_first_of("/?", url.find("://") + 3), url.size());
  auto server = base::parse_url(std::string_view(url).substr(0, end));
  if (!server) return std::unexpected(server.error());
  std::string target = url[end] == '/' ? "" : "/";
  for (const char c : std::string_view(url).substr(end))
    target += c > ' ' && c < 0x7f ? std::string(1, c) : base::percent_encode({&c, 1});
  return StormTarget{std::move(*server), std::move(target)};
}

base::Result<base::Duration> duration_option(std::string_view name, std::string_view text) {
  const auto duration = parse_duration(text);
  if (!duration) return base::fail("{}: {}", name, duration.error().message);
  if (*duration == 0s || *duration > longest_storm)
    return base::fail("{}: must be above 0 and at most 1h", name);
  return *duration;
}

base::Result<net::OutgoingRequest> request_of(const StormOptions& options, std::string target) {
  const auto timeout = duration_option("--timeout", options.timeout);
  if (!timeout) return std::unexpected(timeout.error());
  net::OutgoingRequest request{.target = std::move(target), .body = options.body, .timeout = *timeout};
  if (!options.body.empty()) request.method = "POST";
  if (!options.method.empty()) request.method = options.method;
  if (!std::ranges::all_of(request.method, [](char c) { return c >= 'A' && c <= 'Z'; }))
    return base::fail("--method: expected capital letters, such as PUT");

  bool typed = options.body.empty();
  for (std::string_view value : options.headers) {
    const bool well_formed = value.contains(':') && value.find_first_of("\r\n") == value.npos;
    const std::string_view name = base::trim(base::take_until(value, ':'));
    if (!well_formed || name.empty()) return base::fail(R"(--header: expected "Name: value" on one line)");
    typed = typed || base::iequals(name, "Content-Type");
    if (base::iequals(name, "Host")) {
      request.host = base::trim(value);
    } else {
      base::append_header(request.headers, name, base::trim(value));
    }
  }
  if (!typed) request.headers += net::json_content_type;
  return request;
}

base::Result<StormPlan> plan_of(const StormOptions& options, std::string target) {
  auto request = request_of(options, std::move(target));
  if (!request) return std::unexpected(request.error());
  StormPlan plan{.request = std::move(*request),
                 .clients = options.clients,
                 .threads = std::min(options.threads, options.clients),
                 .imitates_browsers = options.browsers};
  if (options.keys > 0) {
    if (!(plan.request.target + plan.request.headers + plan.request.body).contains("{key}"))
      return base::fail(
          "--keys: write {{key}} where the key goes, as in http://localhost:8080/users/{{key}}");
    plan.keys = options.keys;
  }
  if (!options.rate.empty()) {
    const auto rate = parse_rate(options.rate.contains('/') ? options.rate : options.rate + "/s");
    if (!rate) return base::fail("--rate: {}", rate.error().message);
    plan.rate = *rate;
  }
  const bool timed = !options.duration.empty() || (plan.rate > 0 && options.requests == 0);
  const auto duration = duration_option("--duration", !options.duration.empty() ? options.duration
                                                      : timed                   ? "10s"
                                                                                : "1h");
  if (!duration) return std::unexpected(duration.error());
  plan.duration = *duration;
  plan.requests = options.requests > 0 ? options.requests
                  : timed              ? StormOptions::max_requests
                                       : options.clients;

  if (const size_t limit = raise_descriptor_limit(); plan.clients + spare_descriptors > limit)
    return base::fail("--clients: this process may open only {} files; raise `ulimit -Hn`", limit);
  return plan;
}

bool is_this_machine(const std::string& host) {
  const auto ip = net::Ip::parse(host);
  return ip ? ip->is_loopback() : base::iequals(host, "localhost");
}

}  // namespace

ExitCode run_storm(const StormOptions& options) {
  const auto target = split_target(with_scheme(options.url));
  if (!target) return complain(target.error(), exit_usage);
  const auto plan = plan_of(options, target->target);
  if (!plan) return complain(plan.error(), exit_usage);
  if (!options.yes && !is_this_machine(target->server.host)) {
    return complain(
        {fmt::format("{} is another machine, and a storm can take it down; if it is yours, add --yes",
                     target->server.host)},
        exit_usage);
  }
  const Signals signals{SIGINT, SIGTERM};
  const auto destination = net::Destination::make({target->server}, {.ca_file = options.ca_file});
  if (!destination) return complain(destination.error(), exit_usage);

  Storm storm(*destination, *plan);
  for (size_t tick = 1; !storm.finished() && !signals.wait_for(10ms); ++tick) {
    if (tick % 20 == 0) show_progress(storm_progress(storm.result()));
  }
  storm.stop();
  show_progress("");
  const StormResult result = storm.result();
  print_line(options.json ? storm_json(result) : storm_summary(result));
  return result.statuses.empty() ? exit_failed : exit_ok;
}

}  // namespace stockade::app
