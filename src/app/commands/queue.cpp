#include "app/commands/queue.h"

#include <unistd.h>

#include <cmath>
#include <iostream>
#include <thread>

#include "app/config/units.h"
#include "base/json_reader.h"
#include "base/text.h"

namespace stockade::app {
namespace {

using base::JsonValue;

// Calls the admin port, and reads its answers. Each answer lasts until the next.
class QueueSession {
 public:
  explicit QueueSession(const QueueOptions& options) : client_(AdminClient::make(options.admin)) {}

  base::Result<JsonValue> get(std::string_view path, AdminClient::Query query) {
    return client_ ? read(client_->get(path, query)) : std::unexpected(client_.error());
  }

  base::Result<JsonValue> post(std::string_view path, AdminClient::Query query) {
    return client_ ? read(client_->post(path, query)) : std::unexpected(client_.error());
  }

  base::Result<JsonValue> describe(std::string_view queue) {
    auto answer = get("/api/queues", {{"queue", queue}});
    if (!answer) return answer;
    if ((*answer)["queues"].children.empty()) return base::fail("name a queue");
    return (*answer)["queues"].children.front();
  }

 private:
  base::Result<JsonValue> read(const base::Result<std::string>& body) {
    if (!body) return std::unexpected(body.error());
    auto value = reader_.read(*body);
    if (!value) return base::fail("the answer is not JSON; is this Stockade's admin port?");
    return value;
  }

  base::Result<AdminClient> client_;
  base::JsonReader reader_;
};

uint64_t count_in(const JsonValue& value) { return base::parse_number<uint64_t>(value.text).value_or(0); }

void print_queue_table(const std::vector<JsonValue>& queues) {
  size_t width = 5;
  for (const JsonValue& queue : queues) width = std::max(width, queue["name"].text.size());
  const auto row = [&](const auto&... cells) {
    return std::string(
        base::trim(fmt::format("{1:<{0}}  {2:>11}  {3:>9}  {4:>9}  {5:>7}  {6}", width, cells...)));
  };
  print_line(
      styled(Style::bold, row("QUEUE", "AVAILABLE", "IN FLIGHT", "DELAYED", "OLDEST", "DEAD LETTERS TO")));
  for (const JsonValue& queue : queues) {
    const double age = base::parse_number<double>(queue["oldest_age_seconds"].text).value_or(0);
    print_line(row(base::printable(queue["name"].text), grouped(count_in(queue["available"])),
                   grouped(count_in(queue["in_flight"])), grouped(count_in(queue["delayed"])),
                   age > 0 ? base::format_duration(base::from_seconds(age)) : "-",
                   base::printable(queue["dead_letter"].text)));
  }
}

void print_peeked(const JsonValue& message) {
  const base::WallTime sent_at(std::chrono::milliseconds(count_in(message["sent_at"])));
  print_line(fmt::format(
      "{}  {}  sent {} ago", styled(Style::bold, fmt::format("#{}", count_in(message["sequence"]))),
      base::printable(message["id"].text), base::format_duration(base::wall_now() - sent_at)));
  for (const auto& [label, key] :
       {std::pair{"group", "group"}, {"from", "source_queue"}, {"cause", "cause"}, {"body", "body"}}) {
    if (!message[key].text.empty())
      print_line(fmt::format("  {:<6} {}", label, base::printable(message[key].text)));
  }
}

base::Result<std::string> redrive_rate(const std::string& text) {
  if (text.empty()) return text;
  const auto rate = parse_rate(text.contains('/') ? text : text + "/s");
  if (!rate) return base::fail("--rate: {}", rate.error().message);
  if (*rate < 1) return base::fail("--rate: the slowest is 1/s");
  return fmt::format("{:.0f}", std::floor(*rate));
}

base::Result<> confirm_purge(QueueSession& session, const std::string& name) {
  const auto queue = session.describe(name);
  if (!queue) return std::unexpected(queue.error());
  const uint64_t total =
      count_in((*queue)["available"]) + count_in((*queue)["in_flight"]) + count_in((*queue)["delayed"]);
  std::cerr << fmt::format("Delete all {} messages in {} for good? [y/N] ", grouped(total), name);
  std::string answer;
  std::getline(std::cin, answer);
  if (isatty(STDIN_FILENO) == 0) std::cerr << '\n';
  if (base::iequals(base::trim(answer), "y") || base::iequals(base::trim(answer), "yes")) return {};
  return base::fail("nothing was purged; answer yes, or pass --yes");
}

ExitCode remove_one_message(const QueueOptions& options, std::string_view path, std::string_view outcome) {
  QueueSession session(options);
  const auto response = session.post(path, {{"queue", options.queue}, {"id", options.message_id}});
  if (!response) return complain(response.error());
  print_line(options.admin.json ? std::string(response->raw)
                                : fmt::format("{} {}", outcome, base::printable(options.message_id)));
  return exit_ok;
}

}  // namespace

ExitCode run_queue_list(const QueueOptions& options) {
  QueueSession session(options);
  const auto answer = session.get("/api/queues", {{"queue", options.queue}});
  if (!answer) return complain(answer.error());
  if (options.admin.json) {
    print_line(answer->raw);
  } else {
    print_queue_table((*answer)["queues"].children);
  }
  return exit_ok;
}

ExitCode run_queue_peek(const QueueOptions& options) {
  QueueSession session(options);
  std::string next = std::to_string(options.after);
  std::string listed;
  uint64_t seen = 0;
  while (next != "null" && seen < options.limit) {
    const std::string limit = std::to_string(std::min<uint64_t>(options.limit - seen, 1000));
    const auto page =
        session.get("/api/queues/peek", {{"queue", options.queue}, {"limit", limit}, {"after", next}});
    if (!page) return complain(page.error());
    for (const JsonValue& message : (*page)["messages"].children) {
      if (options.admin.json) base::append(listed, seen == 0 ? "" : ",", message.raw);
      if (!options.admin.json) print_peeked(message);
      ++seen;
    }
    next = (*page)["next"].type == JsonValue::Type::number ? (*page)["next"].text : "null";
  }
  if (options.admin.json) {
    print_line(fmt::format(R"({{"messages":[{}],"next":{}}})", listed, next));
  } else if (seen == 0) {
    print_line("no messages");
  } else if (next != "null") {
    print_line(styled(Style::dim, "for more, pass --after " + next));
  }
  return exit_ok;
}

ExitCode run_queue_redrive(const QueueOptions& options) {
  const auto rate = redrive_rate(options.rate);
  if (!rate) return complain(rate.error(), exit_usage);
  QueueSession session(options);
  auto task = options.cancel ? session.post("/api/queues/redrive/cancel", {{"queue", options.queue}})
                             : session.post("/api/queues/redrive",
                                            {{"queue", options.queue}, {"to", options.to}, {"rate", *rate}});
  const auto progress = [&] {
    return fmt::format("moved {} of {}", grouped(count_in((*task)["moved"])),
                       grouped(count_in((*task)["total"])));
  };
  while (task && (*task)["state"].text == "running" && !options.detach) {
    show_progress(progress());
    std::this_thread::sleep_for(100ms);
    task = session.describe(options.queue);
    if (task) task = JsonValue((*task)["redrive"]);
  }
  show_progress("");
  if (!task) return complain(task.error());
  const std::string state = base::printable((*task)["state"].text);
  print_line(options.admin.json ? std::string(task->raw) : fmt::format("redrive {}: {}", state, progress()));
  if (state == "failed") return complain({base::printable((*task)["failure"].text)});
  return state == "cancelled" && !options.cancel ? exit_failed : exit_ok;
}

ExitCode run_queue_purge(const QueueOptions& options) {
  QueueSession session(options);
  if (!options.yes) {
    if (const auto confirmed = confirm_purge(session, options.queue); !confirmed)
      return complain(confirmed.error());
  }
  const auto answer = session.post("/api/queues/purge", {{"queue", options.queue}});
  if (!answer) return complain(answer.error());
  print_line(options.admin.json ? std::string(answer->raw)
                                : fmt::format("purged {}", grouped(count_in((*answer)["purged"]))));
  return exit_ok;
}

ExitCode run_queue_delete(const QueueOptions& options) {
  return remove_one_message(options, "/api/queues/delete", "deleted");
}

ExitCode run_queue_dead_letter(const QueueOptions& options) {
  return remove_one_message(options, "/api/queues/dead-letter", "dead-lettered");
}

}  // namespace stockade::app
