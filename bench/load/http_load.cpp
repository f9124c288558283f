#include <algorithm>
#include <cmath>
#include <ctime>
#include <deque>
#include <map>
#include <numeric>

#include "load/clients.h"
#include "load/http_script.h"
#include "load/modes.h"

namespace stockade::bench {
namespace {

// The CPU time so far of the processes in a comma-separated list.
double cpu_seconds(std::string_view ids) {
  double total = 0;
  while (!ids.empty()) {
    const std::string_view id = base::take_until(ids, ',');
    clockid_t clock{};
    timespec time{};
    if (::clock_getcpuclockid(base::parse_number<pid_t>(id).value_or(-1), &clock) != 0 ||
        ::clock_gettime(clock, &time) != 0) {
      give_up("cannot read the CPU time of a process", id);
    }
    total += static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  }
  return total;
}

// Closed loop: each connection asks again as soon as it is answered. Open loop: requests fall due on a
// schedule whatever the server does, and latency counts from when they were due.
class HttpLoad {
 public:
  explicit HttpLoad(const Options& options)
      : script_(options),
        clients_(options),
        calls_(clients_.size()),
        idle_(clients_.size()),
        reconnects_(options.number("reconnect") != 0),
        patience_(base::from_seconds(options.number<double>("patience", 3600))) {
    std::ranges::iota(idle_, 0);
  }

  void run_closed(base::Duration length, uint64_t count) {
    const auto ask_while_wanted = [&](base::Instant now) {
      while (!idle_.empty() && sent_ < count && now - start_ < length) ask(now);
    };
    ask_while_wanted(start_);
    while (busy()) take_answers(1000, ask_while_wanted);
  }

  // "1000x3,9000x5" is 1,000 a second for 3 s, and then 9,000 a second for 5 s.
  void run_open(std::string_view schedule) {
    base::Instant due = start_;
    while (!schedule.empty()) {
      std::string_view stage = base::take_until(schedule, ',');
      const auto rate = base::parse_number<double>(base::take_until(stage, 'x'));
      const auto seconds = base::parse_number<double>(stage);
      if (!rate || !seconds || *rate <= 0 || *rate > 1e8) give_up("a stage must be RATExSECONDS", stage);
      for (const base::Instant end = due + base::from_seconds(*seconds); due < end;) {
        take_answers(1, [](base::Instant) {});
        for (const auto now = std::min(base::now(), end); due < now; due += base::from_seconds(1 / *rate)) {
          if (idle_.empty()) {
            ++unsent_;
          } else {
            ask(due);
          }
        }
      }
    }
    while (busy()) take_answers(1000, [](base::Instant) {});
  }

  void write(base::JsonWriter& report) {
    report.member("seconds", base::to_seconds(base::now() - start_));
    report.member("answered", sent_).member("unsent", unsent_);
    report.key("statuses").begin_object();
    for (const auto& [status, count] : statuses_) report.member(std::to_string(status), count);
    report.end_object().key("timeline").begin_array();
    for (const uint64_t count : timeline_) report.value(count);
    report.end_array();
    report.member("p50_ms", latency_ms(0.5)).member("p99_ms", latency_ms(0.99));
  }

 private:
  struct Call {
    uint64_t key = 0;
    base::Instant due;
  };

  bool busy() const { return idle_.size() < clients_.size(); }

  void ask(base::Instant due) {
    const size_t client = idle_.front();
    idle_.pop_front();
    calls_[client] = {script_.next_key(), due};
    clients_.send(client, script_.request(calls_[client].key));
    ++sent_;
  }

  void take_answers(int milliseconds, auto after_each) {
    clients_.poll(milliseconds, [&](size_t client, std::string_view bytes) {
      const auto reply = parse_http_reply(bytes);
      if (!reply) return;
      const base::Instant now = base::now();
      script_.check(*reply, calls_[client].key);
      ++statuses_[reply->status];
      if (reply->status / 100 == 2) record_success(now, now - calls_[client].due);
      if (reconnects_ || reply->closes) clients_.reconnect(client);
      idle_.push_back(client);
      after_each(now);
    });
  }

  void record_success(base::Instant now, base::Duration latency) {
    latencies_.push_back(latency);
    const auto tenth = static_cast<size_t>((now - start_) / 100ms);
    timeline_.resize(tenth + 1);
    if (latency <= patience_) ++timeline_[tenth];
  }

  double latency_ms(double quantile) {
    if (latencies_.empty()) return 0;
    const auto at = latencies_.begin() + std::lround(quantile * static_cast<double>(latencies_.size() - 1));
    std::ranges::nth_element(latencies_, at);
    return 1000 * base::to_seconds(*at);
  }

  HttpScript script_;
  Clients clients_;
  std::vector<Call> calls_;
  std::deque<size_t> idle_;  // Taken in turn, so that the server closes none for want of use.
  const bool reconnects_;
  const base::Duration patience_;
  const base::Instant start_ = base::now();

  uint64_t sent_ = 0;
  uint64_t unsent_ = 0;
  std::map<int, uint64_t> statuses_;
  std::vector<base::Duration> latencies_;
  std::vector<uint64_t> timeline_;
};

}  // namespace

void run_http_load(const Options& options, base::JsonWriter& report) {
  HttpLoad load(options);
  // Read once the connections are open, which leaves their handshakes out.
  const double cpu_before = cpu_seconds(options.text("watch"));
  if (const std::string_view schedule = options.text("rates"); !schedule.empty()) {
    load.run_open(schedule);
  } else {
    load.run_closed(base::from_seconds(options.number<double>("seconds", 1)),
                    options.number("count", UINT64_MAX));
  }
  report.member("watched_cpu", cpu_seconds(options.text("watch")) - cpu_before);
  load.write(report);
}

}  // namespace stockade::bench
