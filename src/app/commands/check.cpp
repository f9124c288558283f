#include "app/commands/check.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "app/config/config.h"
#include "backend/registry.h"
#include "backend/sql/sql_backend.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "service/drain/drains.h"

namespace stockade::app {
namespace {

struct Findings {
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  // Returns whether `result` is a success.
  bool expect(const auto& result, std::string_view subject = {}) {
    if (result) return true;
    const std::string message = std::string(subject) + result.error().message;
    for (std::string_view rest = message; !rest.empty();) errors.emplace_back(base::take_until(rest, '\n'));
    return false;
  }
};

bool ports_collide(const net::Address& a, const net::Address& b) {
  const auto includes = [](const net::Ip& wide, const net::Ip& ip) {
    return wide == ip || wide.text() == "::" || (wide.text() == "0.0.0.0" && ip.is_v4());
  };
  return a.port != 0 && a.port == b.port && (includes(a.ip, b.ip) || includes(b.ip, a.ip));
}

void check_ports(const Config& config, Findings& findings) {
  std::vector<std::pair<std::string_view, net::Address>> ports{{"admin", config.admin.listener.address},
                                                               {"sqs", config.sqs.listener.address}};
  if (!config.gateway.routes.empty()) ports.emplace_back("gateway", config.gateway.listener.address);
  if (config.broker.store.is_postgres()) ports.emplace_back("cluster", config.broker.node.listen);
  for (size_t i = 0; i < ports.size(); ++i) {
    for (const auto& [other, address] : std::span(ports).first(i)) {
      if (!ports_collide(ports[i].second, address)) continue;
      findings.errors.push_back(
          fmt::format("[{}] and [{}] both listen on port {}; give each a `listen` of its own", ports[i].first,
                      other, address.port));
    }
  }
}

// Only warnings, as the server may run as another user, or on another machine.
void check_folders(const Config& config, Findings& findings) {
  const auto expect_writable = [&](std::string_view key, const std::string& path) {
    if (access(path.c_str(), W_OK) == 0) return;
    const std::string cause = base::describe_errno(errno);
    findings.warnings.push_back(fmt::format("{}: this user cannot write to {}: {}", key, path, cause));
  };
  const auto folder_of = [](std::string_view file) {
    const std::string folder = std::filesystem::path(file).parent_path();
    return folder.empty() ? "." : folder;
  };
  if (const service::StoreSettings& store = config.broker.store; !store.is_postgres())
    expect_writable("store.url", folder_of(std::string_view(store.url).substr(store.url.find(':') + 1)));
  if (const std::string& log = config.gateway.access_log; !log.empty() && log != "-")
    expect_writable("log.access", access(log.c_str(), F_OK) == 0 ? log : folder_of(log));
}

// Returns the names of those that answer.
std::set<std::string> check_backends(const backend::Backends& backends, Findings& findings) {
  std::set<std::string> reachable;
  for (const auto& backend : backends.all()) {
    const std::string subject = "backends." + backend->name();
    if (const auto reached = backend->check()) {
      reachable.insert(backend->name());
      findings.notes.push_back(subject + ": reachable");
    } else if (backend->kind() == backend::BackendKind::http) {
      // Nothing in the file depends on its answer.
      findings.warnings.push_back(fmt::format("{}: {}", subject, reached.error().message));
    } else {
      findings.errors.push_back(
          fmt::format("{}: {}; --offline checks the file alone", subject, reached.error().message));
    }
  }
  return reachable;
}

void check_routes(const Config& config, const backend::Backends& backends,
                  const std::set<std::string>& reachable, Findings& findings) {
  for (size_t i = 0; i < config.gateway.routes.size(); ++i) {
    const gateway::RouteSettings& route = config.gateway.routes[i];
    const auto* action = std::get_if<gateway::SqlAction>(&route.action);
    if (action == nullptr) continue;
    const std::string subject = fmt::format("{}: routes[{}].sql: ", config.sql_locations[i], i + 1);
    if (action->statement.sql.contains("\u00a0"))
      findings.warnings.push_back(subject + "it holds a no-break space, which SQL takes for a letter");
    const auto statement = backends.find<backend::SqlBackend>(action->backend)->prepare(action->statement);
    if (!findings.expect(statement, subject) || !reachable.contains(action->backend)) continue;
    if (const auto plan = (*statement)->check(); findings.expect(plan, subject))
      findings.notes.push_back(fmt::format("{}: {}", route.name(), *plan));
    if (route.cache.collapse && action->statement.read_only &&
        (*statement)->get_determinism() == backend::Determinism::is_volatile) {
      findings.notes.push_back(
          fmt::format("{}: the statement is volatile, {}", route.name(),
                      route.cache.collapse_volatile
                          ? "and equal requests share one result, as the route allows"
                          : "so equal requests do not collapse; set `ttl` or `collapse = true` if they may"));
    }
  }
}

void check_drains(const Config& config, const backend::Backends& backends,
                  const std::set<std::string>& reachable, Findings& findings) {
  if (!findings.expect(drain::Drains::check(config.drains))) return;
  for (const drain::DrainSettings& settings : config.drains) {
    if (!reachable.contains(settings.backend)) continue;
    const auto lines = drain::check_live(settings, backends);
    if (!findings.expect(lines)) continue;
    findings.notes.insert(findings.notes.end(), lines->begin(), lines->end());
  }
}

Findings examine(const CheckOptions& options) {
  Findings findings;
  const auto config = load_config(options.file);
  if (!findings.expect(config)) return findings;
  findings.warnings = config->warnings;
  if (config->is_blank)
    findings.warnings.push_back(options.file + " is empty; `stockade init` writes a file to start from");
  findings.expect(service::check_broker_settings(config->broker));
  check_ports(*config, findings);
  check_folders(*config, findings);

  backend::Registry registry;
  const auto backends = registry.prepare(config->backends);
  if (!findings.expect(backends)) return findings;
  registry.apply(*backends);
  const auto reachable = options.offline ? std::set<std::string>() : check_backends(*backends, findings);
  check_routes(*config, *backends, reachable, findings);
  check_drains(*config, *backends, reachable, findings);
  return findings;
}

std::string findings_json(const Findings& findings) {
  std::string out;
  base::JsonWriter json(out);
  const auto list = [&](std::string_view key, const std::vector<std::string>& lines) {
    json.key(key).begin_array();
    for (const std::string& line : lines) json.value(base::printable(line));
    json.end_array();
  };
  json.begin_object().member("ok", findings.errors.empty());
  list("errors", findings.errors);
  list("warnings", findings.warnings);
  list("notes", findings.notes);
  json.end_object();
  return out;
}

}  // namespace

ExitCode run_check(const CheckOptions& options) {
  base::configure_log(base::LogLevel::off, base::LogFormat::text);
  const Findings findings = examine(options);
  if (options.json) {
    print_line(findings_json(findings));
  } else {
    for (const std::string& note : findings.notes) print_line(base::printable(note));
    for (const std::string& warning : findings.warnings)
      print_line(styled(Style::yellow, "warning: ") + base::printable(warning));
    for (const std::string& error : findings.errors) complain({error});
    if (findings.errors.empty())
      print_line(base::printable(options.file) + ": " + styled(Style::green, "ok"));
  }
  return findings.errors.empty() ? exit_ok : exit_failed;
}

}  // namespace stockade::app
