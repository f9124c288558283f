// Each call is transcribed on its caller's thread, routed on this broker's loop, and read back on the
// caller's.

#include "service/broker/cluster/cluster_broker.h"

#include <atomic>

#include "base/digest.h"
#include "service/broker/cluster/router.h"
#include "service/broker/cluster/transcript.h"

namespace stockade::service {
namespace {

using QueueInfos = std::vector<QueueInfo>;

// A list is gathered from every node, again if a queue that belongs in it was between two of them.
struct Listing {
  ListCall call;
  Reply<QueueInfos> reply;
  base::Instant began = base::now();
  std::shared_ptr<const Directory> directory;
  std::map<std::string, QueueInfo> found;
  size_t nodes_left = 0;
  std::optional<queue::Refusal> last_refusal;

  // Nothing if it is not complete.
  std::optional<QueueInfos> result() const {
    QueueInfos infos;
    for (auto at = directory->queues.lower_bound(std::max(call.prefix, call.after));
         at != directory->queues.end() && at->first.starts_with(call.prefix) && infos.size() < call.limit;
         ++at) {
      std::string_view companions = at->second.companions;
      if (at->first == call.after ||
          (!call.dead_letter.empty() && base::take_until(companions, ' ') != call.dead_letter))
        continue;
      const auto info = found.find(at->first);
      if (info == found.end()) return std::nullopt;
      infos.push_back(info->second);
    }
    return infos;
  }
};

NodeSettings with_secret(NodeSettings node) {
  // A node with no [cluster] table shares its secret with nobody.
  if (node.secret.empty()) node.secret = base::to_hex(base::secure_random_bytes(32));
  return node;
}

class ClusterBroker final : public Broker {
 public:
  explicit ClusterBroker(const BrokerSettings& settings)
      : node_(with_secret(settings.node)),
        configured_node_(settings.node),
        max_queues_(settings.store.max_queues),
        max_pending_bytes_(settings.store.max_pending_bytes),
        coordinator_(std::make_unique<Coordinator>(settings)),
        handler_(coordinator_->self(), node_.secret,
                 [this](Operation operation, std::string transcript, Answer answer) {
                   return router_->serve(operation, std::move(transcript), std::move(answer));
                 }) {
    loops_.push_back(std::make_unique<net::Loop>("router"));
    loop().run_and_wait(
        [this] { router_ = std::make_unique<Router>(loop(), *coordinator_, node_, counts_); });
  }

  ~ClusterBroker() override {
    server_.reset();
    loop().run_and_wait([this] { router_.reset(); });
    coordinator_.reset();
    loop().run_and_wait([] {});
    loop().stop();
  }

  base::Result<> start() {
    auto server = net::HttpServer::listen(
        "cluster", {.address = node_.listen, .max_header_bytes = PeerHandler::max_head_bytes}, loops_,
        handler_);
    if (!server) return std::unexpected(server.error());
    server_ = std::move(*server);
    if (configured_node_.secret.empty()) return coordinator_->start({});
    return coordinator_->start(node_.advertise.empty() ? server_->address().text() : node_.advertise);
  }

  void send(const SendCall& call, Done<Outcomes<Sent>> done) override {
    route(Operation::send, call.queue, call, std::move(done));
  }

  WaitId receive(ReceiveCall call, Done<Messages> done) override {
    if (!waits_allowed_) call.wait = 0ms;
    return route(Operation::receive, call.queue, call, std::move(done), call.wait.value_or(20s));
  }

  WaitId watch(WatchCall call, Done<uint64_t> done) override {
    if (!waits_allowed_) call.wait = 0ms;
    return route(Operation::watch, call.queue, call, std::move(done), call.wait);
  }

  void stop_waiting(WaitId wait) override {
    loop().post([this, wait] {
      if (router_) router_->stop_waiting(wait);
    });
  }

  void remove(const RemoveCall& call, Done<Outcomes<>> done) override {
    route(Operation::remove, call.queue, call, std::move(done));
  }
  void change_leases(const ChangeLeaseCall& call, Done<Outcomes<>> done) override {
    route(Operation::change_leases, call.queue, call, std::move(done));
  }
  void dead_letter(DeadLetterCall call, Done<Outcomes<>> done) override {
    route(Operation::dead_letter, call.queue, call, std::move(done));
  }
  void peek(const PeekCall& call, Done<Messages> done) override {
    route(Operation::peek, call.queue, call, std::move(done));
  }
  void describe(const std::string& queue, Done<QueueInfo> done) override {
    route(Operation::describe, queue, queue, std::move(done));
  }
  void update(UpdateCall call, Done<> done) override {
    route(Operation::update, call.before.name, call, std::move(done));
  }
  void destroy(const std::string& queue, Done<> done) override {
    route(Operation::destroy, queue, queue, std::move(done));
  }
  void purge(const std::string& queue, Done<uint64_t> done) override {
    route(Operation::purge, queue, queue, std::move(done));
  }
  void start_move(const MoveCall& call, Done<queue::MoveTask> done) override {
    route(Operation::start_move, call.queue, call, std::move(done));
  }
  void cancel_move(const CancelMoveCall& call, Done<queue::MoveTask> done) override {
    route(Operation::cancel_move, call.queue, call, std::move(done));
  }

  void list(const ListCall& call, Done<QueueInfos> done) override {
    loop().post([this, listing = std::make_shared<Listing>(
                           Listing{call, {callers_loop(), std::move(done)}})] { gather(listing); });
  }

  void create(CreateCall call, Done<QueueInfo> done) override {
    Reply<QueueInfo> reply(callers_loop(), std::move(done));
    if (auto sound = check_queue(call.queue, call.settings); !sound) {
      return reply.give(queue::refuse(queue::Refusal::invalid, sound.error().message));
    }
    const auto directory = coordinator_->directory();
    if (directory->queues.size() >= max_queues_ && !directory->queues.contains(call.queue)) {
      return reply.give(queue::refuse(queue::Refusal::store_full, "the queue store has reached max_queues"));
    }
    coordinator_->after_round(
        [this, name = call.queue, reply = std::move(reply)](bool made) mutable {
          if (!made) return reply.give(store_unusable());
          describe(name, [reply = std::move(reply)](queue::Outcome<QueueInfo> info) mutable {
            reply.give(std::move(info));
          });
        },
        new_definition(call.queue, call.settings, call.tags));
  }

  void back_up(std::string path, Done<uint64_t> done) override {
    coordinator_->local().back_up(std::move(path), std::move(done));
  }

  base::Result<> check(const BrokerSettings& settings) const override {
    if (settings.node != configured_node_) return base::fail("[cluster] changing it takes a restart");
    return coordinator_->local().check(settings);
  }

  void apply(const BrokerSettings& settings) override {
    max_queues_ = settings.store.max_queues;
    max_pending_bytes_ = settings.store.max_pending_bytes;
    coordinator_->local().apply(settings);
    coordinator_->declare(settings);
  }

  // Other nodes' calls are served to the end, and so may go on waiting.
  void begin_shutdown() override {
    waits_allowed_ = false;
    loop().post([this] { router_->stop_all_waiting(); });
  }

  void report(base::Report& report) const override {
    coordinator_->local().report(report);
    server_->report(report);
    const auto directory = coordinator_->directory();
    report.add("queue_cluster")
        .gauge("nodes", "Nodes with a live lease on the queue store.",
               static_cast<double>(directory->membership.addresses.size()))
        .gauge("queues", "Queues on all nodes.", static_cast<double>(directory->queues.size()))
        .counter("forwarded", "Calls sent to another node.", counts_.forwarded.value())
        .counter("retried", "Attempts repeated while a queue had no owner.", counts_.retried.value())
        .counter("given_up", "Calls refused because no owner answered.", counts_.given_up.value())
        .counter("overloaded", "Sends refused because too many were waiting for owners.",
                 counts_.overloaded.value())
        .problem = coordinator_->problem();
  }

 private:
  static std::unexpected<queue::Refusal> store_unusable() {
    return queue::refuse(queue::Refusal::unavailable, "the queue store cannot be used now");
  }

  net::Loop& loop() const { return *loops_.front(); }
  net::Loop& callers_loop() const { return net::Loop::current() != nullptr ? *net::Loop::current() : loop(); }

  template <class T>
  WaitId route(Operation operation, std::string queue, const auto& call, Done<T> done,
               base::Duration wait = {}, journal::NodeId node = 0) {
    Answer answer = [&caller = callers_loop(), done = std::move(done)](std::string outcome) mutable {
      caller.post([done = std::move(done), outcome = std::move(outcome)]() mutable {
        done(read_outcome<T>(std::move(outcome)));
      });
    };
    const WaitId id = next_id_++;
    loop().post([this, id,
                 errand = Errand{operation, std::move(queue), node,
                                 std::make_shared<const std::string>(transcribe(call)), wait,
                                 std::move(answer)}]() mutable {
      if (!router_)
        return errand.answer(transcribe_refusal(queue::Refusal::unavailable, "the server is stopping"));
      router_->run(id, std::move(errand), max_pending_bytes_);
    });
    return wait > 0s ? id : 0;
  }

  void gather(const std::shared_ptr<Listing>& listing) {
    if (!router_ || base::now() - listing->began > router_->patience())
      return listing->reply.give(std::unexpected(listing->last_refusal.value_or(store_unusable().error())));
    router_->after_round([this, listing](bool fresh) {
      listing->directory = coordinator_->directory();
      listing->nodes_left = listing->directory->membership.addresses.size();
      listing->found.clear();
      if (!fresh || listing->nodes_left == 0) return gather_later(listing);
      for (const auto& [node, address] : listing->directory->membership.addresses) {
        route<QueueInfos>(
            Operation::list, {}, listing->call,
            [this, listing](queue::Outcome<QueueInfos> infos) {
              if (!infos) listing->last_refusal = infos.error();
              for (const QueueInfo& info : std::move(infos).value_or(QueueInfos{}))
                listing->found[info.definition.name] = info;
              if (--listing->nodes_left > 0) return;
              if (auto whole = listing->result()) return listing->reply.give(std::move(*whole));
              gather_later(listing);
            },
            {}, node);
      }
    });
  }

  void gather_later(const std::shared_ptr<Listing>& listing) {
    if (!router_) return listing->reply.give(store_unusable());
    router_->after_pause([this, listing] { gather(listing); });
  }

  const NodeSettings node_;
  const NodeSettings configured_node_;
  std::atomic<size_t> max_queues_;
  std::atomic<size_t> max_pending_bytes_;
  std::atomic<WaitId> next_id_ = 1;
  std::atomic<bool> waits_allowed_ = true;
  RouterCounts counts_;

  net::Loops loops_;  // Only one.
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<Router> router_;  // On the loop.
  PeerHandler handler_;
  std::unique_ptr<net::HttpServer> server_;
};

}  // namespace

base::Result<std::unique_ptr<Broker>> open_cluster_broker(const BrokerSettings& settings) {
  auto broker = std::make_unique<ClusterBroker>(settings);
  if (auto started = broker->start(); !started) return std::unexpected(started.error());
  return broker;
}

}  // namespace stockade::service
