#include "service/cluster/shared_reads.h"

#include <thread>

#include "base/log.h"
#include "service/cluster/buckets.h"
#include "service/cluster/budgets.h"
#include "service/cluster/fills.h"
#include "service/gateway/gateway.h"

namespace stockade::cluster {
namespace {

constexpr base::Duration tick_period = 20ms;
constexpr base::Duration contact_patience = 2s;

void await_on_loop(const std::function<bool()>& condition) {
  bool holds = false;
  for (const base::Instant deadline = base::now() + contact_patience; base::now() < deadline;) {
    valkey_loop().run_and_wait([&] { holds = condition(); });
    if (holds) return;
    std::this_thread::sleep_for(2ms);
  }
}

// Made, used and destroyed on valkey_loop().
struct Parts {
  Parts(const ClusterSettings& settings, PurgeDesk& desk)
      : link(std::make_shared<Link>(
            settings,
            Link::Events{[this] { on_ready(); }, [this](std::string_view news) { on_news(news); }})),
        log(*link, desk),
        budgets(*link),
        fills(std::make_shared<Fills>(*link, log)),
        timer(valkey_loop(), [this] { tick(); }) {
    timer.start(tick_period);
  }

  ~Parts() {
    link->close();
    fills->poll();
  }

  void on_ready() {
    log.send();
    log.read();
  }

  void on_news(std::string_view news) {
    if (!log.on_news(news)) fills->on_news(news);
  }

  void tick() {
    const base::Instant now = base::now();
    timer.start(tick_period);
    budgets.tick(now);
    log.tick(now);
    fills->tick(now);
    std::erase_if(buckets, [&](const std::weak_ptr<Buckets>& weak) {
      const auto table = weak.lock();
      if (table) table->tick(now);
      return !table;
    });
    log_changes(now);
  }

  bool connected() const { return link->control.ready() && link->bulk.ready() && link->news.ready(); }

  std::string problem() const {
    for (const valkey::Connection* connection : {&link->control, &link->bulk, &link->news}) {
      if (!connection->ready() && !connection->problem().empty())
        return "Valkey cannot be used: " + connection->problem();
    }
    if (log.nodes() <= link->max_nodes) return budgets.get_problem();
    return fmt::format("{} nodes have been running at once, but max_nodes is {}", log.nodes(),
                       link->max_nodes);
  }

  // At most one line a second, since a Valkey that takes connections and refuses commands comes and goes.
  void log_changes(base::Instant now) {
    if (now - logged_at < 1s) return;
    const std::string current = problem();
    if (std::exchange(logged_problem, current) == current) return;
    logged_at = now;
    base::log(current.empty() ? base::LogLevel::info : base::LogLevel::warning, "cluster: {}",
              current.empty() ? "all is well again" : current);
  }

  void report(base::Report& report) const {
    const auto level = [](size_t count) { return static_cast<double>(count); };
    const Fills::Counts& counts = fills->counts();
    report.add("cluster")
        .gauge("connected", "1 while Valkey answers.", level(connected() ? 1 : 0))
        .gauge("hears_purges", "1 while this node is known to have every purge.",
               level(log.is_heard() ? 1 : 0))
        .gauge("has_room", "1 while Valkey has room to store responses.", level(fills->has_room() ? 1 : 0))
        .gauge("nodes", "Nodes that Valkey has heard from within a lease period.", level(log.nodes()))
        .gauge("borrowed_permits", "Permits beyond this node's floors.", level(budgets.borrowed_permits()))
        .gauge("fills_waiting", "Fetches that wait for another node's.", level(fills->waiting()))
        .gauge("purges_unsent", "Purges that wait for Valkey.", level(log.unsent()))
        .counter("fills_led", "Fetches made for every node.", counts.led)
        .counter("fills_received", "Fetches spared by another node's.", counts.received)
        .counter("fills_alone", "Fetches made for this node only, after asking.", counts.alone)
        .counter("fills_invalid", "Records in Valkey that were damaged or forged.", counts.invalid)
        .counter("purges_received", "Purges from other nodes.", log.received())
        .counter("cache_resets", "Times that the cache was emptied because purges may have been missed.",
                 log.resets())
        .counter("commands", "Commands sent to Valkey.", link->control.commands() + link->bulk.commands())
        .problem = problem();
  }

  const std::shared_ptr<Link> link;
  PurgeLog log;
  Budgets budgets;
  const std::shared_ptr<Fills> fills;
  std::vector<std::weak_ptr<Buckets>> buckets;
  // Responses pass only between backends with the same addresses. `backends` keeps the keys from being
  // reused.
  std::map<const backend::Backend*, std::string> sources;
  backend::Backends backends;
  std::string logged_problem;
  base::Instant logged_at;
  net::Timer timer;
};

}  // namespace

// What the gateway holds, and may go on holding after the parts have gone.
class SharedReads::Node final : public gateway::Peers, public std::enable_shared_from_this<Node> {
 public:
  std::shared_ptr<gateway::SharedBuckets> share_buckets(std::string scope,
                                                        const gateway::AdmissionSettings& settings) override {
    std::shared_ptr<Buckets> table;
    valkey_loop().run_and_wait([&] {
      table = std::make_shared<Buckets>(parts->link, parts->link->max_nodes, std::move(scope), settings);
      parts->buckets.push_back(table);
    });
    return table;
  }

  void inquire(gateway::Inquiry inquiry, net::Loop& loop, Fills::Done done) override {
    valkey_loop().post(
        [self = shared_from_this(), inquiry = std::move(inquiry), &loop, done = std::move(done)]() mutable {
          Parts* const parts = self->parts.get();
          if (parts == nullptr || !parts->sources.contains(inquiry.backend))
            return loop.post([done = std::move(done)]() mutable { done({}); });
          const std::string& source = parts->sources.at(inquiry.backend);
          parts->fills->inquire(std::move(inquiry), source, loop, std::move(done));
        });
  }

  void announce(std::span<const gateway::Purge> purges) override {
    if (!desk.add(purges)) return;
    valkey_loop().post([self = shared_from_this()] {
      if (self->parts) self->parts->log.send();
    });
  }

  void after_purges(net::Loop& loop, net::Task then) override {
    valkey_loop().post([self = shared_from_this(), &loop, then = std::move(then)]() mutable {
      if (!self->parts) return loop.post(std::move(then));
      self->parts->log.await_others(
          [&loop, then = std::move(then)]() mutable { loop.post(std::move(then)); });
    });
  }

  bool hears_purges() const override { return desk.heard; }

  PurgeDesk desk;
  std::unique_ptr<Parts> parts;  // Belongs to valkey_loop().
};

SharedReads::SharedReads(const ClusterSettings& settings) : node_(std::make_shared<Node>()) {
  valkey_loop().run_and_wait([&] { node_->parts = std::make_unique<Parts>(settings, node_->desk); });
}

SharedReads::~SharedReads() {
  valkey_loop().run_and_wait([&] {
    node_->parts->budgets.leave();
    node_->parts->log.leave();
  });
  await_on_loop([&] {
    const Link& link = *node_->parts->link;
    return link.control.unanswered_bytes() + link.bulk.unanswered_bytes() == 0;
  });
  valkey_loop().run_and_wait([&] { node_->parts.reset(); });
}

std::shared_ptr<gateway::Peers> SharedReads::peers() const { return node_; }

void SharedReads::apply(std::span<const backend::BackendSettings> settings,
                        const backend::Backends& backends) {
  valkey_loop().run_and_wait([&] {
    Parts& parts = *node_->parts;
    parts.budgets.apply(settings, backends);
    parts.sources.clear();
    parts.backends = backends;
    for (const backend::BackendSettings& each : settings) {
      std::string addresses;
      for (const std::string& url : each.urls) base::append(addresses, url, '\n');
      parts.sources[backends.find(each.name).get()] = parts.link->seal.digest(addresses);
    }
  });
}

void SharedReads::attach(const gateway::Gateway& gateway) {
  valkey_loop().run_and_wait([&] { node_->parts->log.attach(gateway.core()); });
}

void SharedReads::await_contact() const {
  await_on_loop([&] {
    const Parts& parts = *node_->parts;
    return (parts.connected() && parts.log.is_heard()) || !parts.problem().empty();
  });
}

void SharedReads::report(base::Report& report) const {
  valkey_loop().run_and_wait([&] { node_->parts->report(report); });
}

}  // namespace stockade::cluster
