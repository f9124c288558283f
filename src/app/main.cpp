// The command line. This is the only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdlib>

#include "app/commands/admin_client.h"
#include "app/commands/backup.h"
#include "app/commands/cache.h"
#include "app/commands/check.h"
#include "app/commands/demo.h"
#include "app/commands/drain.h"
#include "app/commands/init.h"
#include "app/commands/migrate.h"
#include "app/commands/queue.h"
#include "app/commands/serve.h"
#include "app/commands/storm.h"
#include "app/config/spelling.h"
#include "backend/background.h"
#include "base/version.h"

namespace stockade::app {
namespace {

// Leaves out which options need or exclude each other, which an error says when it matters.
class PlainHelp : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string all = CLI::Formatter::make_option_opts(option);
    return all.substr(0, std::min(all.find(" Needs:"), all.find(" Excludes:")));
  }
};

// Adds a command that calls `run` with its options, and returns both for binding to arguments.
template <class Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& parent, const std::string& name,
                                           const std::string& summary, ExitCode (*run)(const Options&)) {
  auto options = std::make_shared<Options>();
  CLI::App* command = parent.add_subcommand(name, summary);
  command->callback([options, run] {
    if (const ExitCode code = run(*options); code != exit_ok) throw CLI::RuntimeError(code);
  });
  return {*command, *options};
}

// For a command that talks to a running server.
void add_admin_options(CLI::App& command, AdminOptions& options) {
  command.add_option("--admin", options.url, "The admin port (default $STOCKADE_ADMIN, or 127.0.0.1:9901)")
      ->type_name("URL");
  command.add_option("-c,--config", options.file, "Take the admin port and its token from this file")
      ->type_name("FILE");
  command.add_option("--ca-file", options.ca_file, "Trust these certificates")->type_name("FILE");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_serve(CLI::App& program) {
  auto [command, options] = add_command(program, "serve", "Run the server", run_serve);
  auto* file = command.add_option("-c,--config", options.file, "Configuration file")->type_name("FILE");
  const auto in_place_of_file = [&command, file](const std::string& name, std::string& value,
                                                 const std::string& type, const std::string& help) {
    return command.add_option(name, value, help)->type_name(type)->excludes(file)->group("Without a file");
  };
  auto* origin = in_place_of_file("--origin", options.origin, "URL", "Shield this HTTP service");
  in_place_of_file("--listen", options.listen, "ADDRESS",
                   "For clients (default 127.0.0.1:8080; SQS, 127.0.0.1:9324)");
  in_place_of_file("--admin", options.admin, "ADDRESS", "For the dashboard (default 127.0.0.1:9901)");
  in_place_of_file("--max-concurrency", options.max_concurrency, "N",
                   "A ceiling on requests at once (default: discovered, up to 1000)")
      ->needs(origin);
  in_place_of_file("--ttl", options.ttl, "TIME", "Share answers that have no Cache-Control for this long")
      ->needs(origin);
  command.footer(R"(With neither a file nor an origin, it serves SQS queues, kept in ./stockade.db.

Examples:
  stockade serve -c stockade.toml
  stockade serve --origin http://127.0.0.1:3000 --ttl 1s)");
}

void add_check(CLI::App& program) {
  auto [command, options] =
      add_command(program, "check", "Validate a configuration, and its SQL against the backends", run_check);
  command.add_option("-c,--config", options.file, "Configuration file")
      ->type_name("FILE")
      ->capture_default_str();
  command.add_flag("--offline", options.offline, "Contact no backend");
  command.add_flag("--json", options.json, "Print the verdict as JSON");
  command.footer("Examples:\n  stockade check -c /etc/stockade/stockade.toml");
}

void add_init(CLI::App& program) {
  auto [command, options] = add_command(program, "init", "Write a short commented configuration", run_init);
  command.add_option("file,-c,--config", options.file, "Where to write it; - for standard output")
      ->type_name("FILE")
      ->capture_default_str();
  command.add_option("--origin", options.origin, "The service to shield")
      ->type_name("URL")
      ->capture_default_str();
  command.add_flag("--force", options.force, "Replace the file if it exists");
  command.footer("Examples:\n  stockade init --origin http://127.0.0.1:8000");
}

void add_storm(CLI::App& program) {
  auto [command, options] =
      add_command(program, "storm", "Rehearse a herd against your own service", run_storm);
  const auto count = [&command](const std::string& name, auto& value, uint64_t most,
                                const std::string& help) {
    return command.add_option(name, value, help)
        ->check(CLI::Range(uint64_t{1}, most).description(""))
        ->type_name("N");
  };
  command.add_option("url", options.url, "{key} here, in a header or in the body counts up from 1")
      ->type_name("URL")
      ->required();
  count("-c,--clients", options.clients, StormOptions::max_clients, "Connections at once")
      ->capture_default_str();
  count("-n,--requests", options.requests, StormOptions::max_requests,
        "Requests in all (default: one a client)");
  command.add_option("-d,--duration", options.duration, "Keep asking for this long, at most 1h")
      ->type_name("TIME");
  command.add_option("-r,--rate", options.rate, "Send at this rate, answered or not (default duration: 10s)")
      ->type_name("RATE");
  count("-k,--keys", options.keys, StormOptions::max_requests,
        "Distinct values of {key} (default: one a request)");
  command.add_option("-X,--method", options.method, "Default: GET, or POST with a body");
  command.add_option("-H,--header", options.headers, "\"Name: value\"; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--body", options.body, "JSON, unless a header gives another type");
  command.add_option("--timeout", options.timeout, "For each request")
      ->type_name("TIME")
      ->capture_default_str();
  count("--threads", options.threads, 256, "Threads that send")->capture_default_str();
  command.add_option("--ca-file", options.ca_file, "Trust these certificates")->type_name("FILE");
  command.add_flag("--browsers", options.browsers, "Vary headers, analytics cookies and campaign parameters");
  command.add_flag("-y,--yes", options.yes, "Allow a target on another machine");
  command.add_flag("--json", options.json, "Print JSON");
  command.footer(R"(Examples:
  stockade storm http://localhost:8080/top --clients 10000 --browsers
  stockade storm 'http://localhost:8080/users/{key}' --rate 5000/s --keys 100
  stockade storm http://localhost:8080/events --body '{"id":{key}}')");
}

void add_queue(CLI::App& program) {
  CLI::App& queue = *program.add_subcommand("queue", "List, fill, read and empty a running server's queues");
  queue.require_subcommand(1);
  queue.footer(
      "Examples:\n"
      "  stockade queue send events events.jsonl\n"
      "  stockade queue peek events-dlq\n"
      "  stockade queue redrive events-dlq --rate 100/s");
  const auto add = [&](const std::string& name, const std::string& summary, auto run) {
    auto added = add_command(queue, name, summary, run);
    added.first.add_option("queue", added.second.queue, "The queue's name")->required(name != "list");
    add_admin_options(added.first, added.second.admin);
    return added;
  };
  add("list", "Show each queue's depth and oldest message", run_queue_list);

  auto [send, sending] = add("send", "Send each line of a JSON Lines file as a message", run_queue_send);
  send.add_option("file", sending.file, "The file; standard input if absent or -")->type_name("FILE");
  auto* group = send.add_option("--group", sending.group, "The group of every message")->type_name("ID");
  send.add_option("--group-key", sending.group_key, "The key that holds each message's group")
      ->type_name("KEY")
      ->excludes(group);
  send.add_flag("--skip-bad", sending.skip_bad, "Name the bad lines, and send the others");

  auto [peek, peeking] = add("peek", "Show messages and why they failed, changing nothing", run_queue_peek);
  peek.add_option("-n,--limit", peeking.limit, "How many")->check(CLI::PositiveNumber)->capture_default_str();
  peek.add_option("--after", peeking.after, "Start after the message with this number");

  auto [redrive, moving] = add("redrive", "Move dead letters back where they came from", run_queue_redrive);
  redrive.add_option("--to", moving.to, "Move them to this queue instead")->type_name("QUEUE");
  redrive.add_option("--rate", moving.rate, "How fast (default 500/s)")->type_name("RATE");
  redrive.add_flag("--detach", moving.detach, "Return at once; the server carries on");
  redrive.add_flag("--cancel", moving.cancel, "Stop the redrive that is running");

  auto [purge, purging] = add("purge", "Delete every message, after asking", run_queue_purge);
  purge.add_flag("-y,--yes", purging.yes, "Do not ask");

  for (auto [command, options] :
       {add("delete", "Delete one message", run_queue_delete),
        add("dead-letter", "Move one message to the dead-letter queue", run_queue_dead_letter)}) {
    command.add_option("id", options.message_id, "The message's id or number, as peek shows them")
        ->required();
  }
}

void add_drain(CLI::App& program) {
  CLI::App& drain = *program.add_subcommand("drain", "Pause and resume a running server's drains");
  drain.require_subcommand(1);
  drain.footer("Examples:\n  stockade drain pause events\n  stockade drain resume events");
  for (auto [command, options] :
       {add_command(drain, "pause", "Finish the batches in hand, and start no more", run_drain_pause),
        add_command(drain, "resume", "Start a paused drain again", run_drain_resume)}) {
    command.add_option("name", options.name, "The drain's name, which defaults to its queue's")->required();
    add_admin_options(command, options.admin);
  }
}

void add_demo(CLI::App& program) {
  auto [command, options] = add_command(program, "demo", "Compare herds with and without Stockade", run_demo);
  command.add_option("--clients", options.clients, "In each herd")
      ->check(CLI::Range(10, 2000).description(""))
      ->type_name("N")
      ->capture_default_str();
  auto* watch = command.add_flag("--watch", options.watch, "Keep herds coming, to watch on the dashboard");
  command.add_option("--admin", options.admin, "For the dashboard (default: a free port)")
      ->type_name("ADDRESS")
      ->needs(watch);
  command.add_option("--duration", options.duration, "When to stop")
      ->type_name("TIME")
      ->capture_default_str()
      ->needs(watch);
  command.add_flag("--json", options.json, "Print the figures as JSON")->excludes(watch);
  command.footer("Examples:\n  stockade demo\n  stockade demo --watch --admin 127.0.0.1:9901");
}

void add_cache(CLI::App& program) {
  CLI::App& cache = *program.add_subcommand("cache", "Purge a running server's cache");
  cache.require_subcommand(1);
  auto [command, options] = add_command(cache, "purge", "Drop cached answers", run_cache_purge);
  command.add_option("key,--key", options.keys, "A path with any query, or a path and its query")
      ->type_name("PATH");
  command.add_option("--prefix", options.prefixes, "Every path that starts so")->type_name("PATH");
  command.add_option("--route", options.routes, "A route, by its path as configured")->type_name("PATTERN");
  command.add_option("--tag", options.tags, "Answers that carried this Surrogate-Key")->type_name("TAG");
  command.add_flag("--all", options.all, "Everything");
  add_admin_options(command, options.admin);
  command.footer(R"(Examples:
  stockade cache purge /users/7
  stockade cache purge --prefix /products/ --tag prices
  stockade cache purge --route '/users/{id}')");
}

void add_backup(CLI::App& program) {
  auto [command, options] = add_command(program, "backup", "Copy a running server's queue store", run_backup);
  command.add_option("file", options.file, "A new file on the server's machine, ending in .db")
      ->type_name("FILE")
      ->required();
  add_admin_options(command, options.admin);
  command.footer("Examples:\n  stockade backup /var/lib/stockade/backup-monday.db");
}

void add_migrate(CLI::App& program) {
  auto [command, options] =
      add_command(program, "migrate", "Copy a SQLite queue store into PostgreSQL", run_migrate);
  command.add_option("store", options.store, "The store, which no server may be using")
      ->type_name("FILE")
      ->required();
  command.add_option("-c,--config", options.file, "A configuration whose [store] url is the database")
      ->type_name("FILE")
      ->capture_default_str();
  command.footer("Examples:\n  stockade migrate stockade.db -c stockade.toml");
}

ExitCode complain_of_command(CLI::App& program, std::string_view word) {
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands(nullptr)) names.push_back(command->get_name());
  return complain({fmt::format("there is no command \"{}\"; {}", word, suggest(word, names))}, exit_usage);
}

int run_program(int argc, char** argv) {
  // It would pass for an option left out, and `-c "$UNSET"` would start, or purge, some other server.
  for (int i = 1; i < argc; ++i) {
    if (*argv[i] != '\0') continue;
    return complain({fmt::format("the argument after {} is empty; is a variable unset?", argv[i - 1])},
                    exit_usage);
  }
  CLI::App program("Stockade protects a database or an HTTP service from thundering herds.", "stockade");
  program.set_version_flag("--version", "stockade " + std::string(base::version()));
  program.require_subcommand(0, 1);
  program.formatter(std::make_shared<PlainHelp>());
  for (const auto add : {add_demo, add_init, add_check, add_serve, add_storm, add_queue, add_drain, add_cache,
                         add_backup, add_migrate})
    add(program);
  // After the commands are added, or they would inherit it.
  program.footer(R"(Examples:
  stockade demo                                   See what it does
  stockade serve --origin http://127.0.0.1:3000   Shield a service
  stockade init && stockade serve -c stockade.toml
  stockade storm --help                           Any command's options)");
  try {
    program.parse(argc, argv);
  } catch (const CLI::RuntimeError& failure) {
    return failure.get_exit_code();
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 && program.get_subcommands().empty() && argv[1][0] != '-')
      return complain_of_command(program, argv[1]);
    return program.exit(error) == 0 ? exit_ok : exit_usage;
  }
  if (!program.get_subcommands().empty()) return exit_ok;
  std::cerr << program.help();
  return exit_usage;
}

}  // namespace
}  // namespace stockade::app

int main(int argc, char** argv) {
  // A closed socket or pipe is an error to handle where it is met.
  std::signal(SIGPIPE, SIG_IGN);
  const int code = stockade::app::run_program(argc, argv);
  const int status = stockade::app::finish_output() || code != 0 ? code : stockade::app::exit_failed;
  // Such a task may wait on the network for long, and static destructors would free what it is using.
  if (stockade::backend::has_blocking_tasks()) std::quick_exit(status);
  return status;
}
