#include <array>

#include "base/random.h"
#include "load/clients.h"
#include "load/modes.h"
#include "load/queue_protocol.h"

namespace stockade::bench {
namespace {

constexpr size_t id_digits = 12;
// Added to a number, so that all have `id_digits` digits.
constexpr uint64_t id_base = 100'000'000'000;
constexpr size_t max_batch = 10;

std::unique_ptr<QueueProtocol> make_protocol(const Options& options) {
  const std::string_view name = options.text("protocol", "json");
  if (name == "json") return make_sqs_json(options);
  if (name == "query") return make_sqs_query(options);
  if (name == "redis") return make_redis_streams();
  give_up("the protocol must be json, query or redis", name);
}

// Each connection sends a batch, then receives and deletes as many messages, over and over. Every server
// gets this same sequence of round trips. `only=send` and `only=consume` do one half.
class QueueLoad {
 public:
  explicit QueueLoad(const Options& options)
      : protocol_(make_protocol(options)),
        clients_(options),
        workers_(clients_.size()),
        only_(options.text("only")),
        queue_(options.text("queue", "bench")),
        queue_count_(options.number("queues", 1)),
        batch_(std::clamp<size_t>(options.number("batch", max_batch), 1, max_batch)),
        count_(options.number("count", UINT64_MAX)),
        next_number_(options.number("first")),
        latest_in_group_(options.number("groups")),
        end_(start_ + base::from_seconds(options.number<double>("seconds", 1))) {
    filler_ = protocol_->escaped(make_filler(std::max(options.number("bytes", 256), id_digits) - id_digits,
                                             options.number("quotes") != 0));
    for (size_t client = 0; client < workers_.size(); ++client) workers_[client].group = client;
    if (fifo() && latest_in_group_.size() < workers_.size()) give_up("each connection needs a group");
  }

  void run(base::JsonWriter& report) {
    for (size_t client = 0; client < clients_.size(); ++client) begin_cycle(client);
    while (finished_ < clients_.size()) {
      clients_.poll(1000, [&](size_t client, std::string_view reply) { advance(client, reply); });
      if (base::now() > end_ + 60s) give_up("messages that were sent have not been received");
    }
    report.member("seconds", base::to_seconds(base::now() - start_));
    report.member("messages", begun_).member("receives", receives_);
  }

 private:
  enum class Step { sending, receiving, removing };

  struct Worker {
    Step step = Step::sending;
    std::string queue;
    size_t owed = 0;  // Messages to consume before the next send.
    size_t removing = 0;
    size_t group = 0;  // Each group has one sender, which gives it an order to check.
  };

  // With `quotes` it reads like the members of a JSON object: "abcdef":"ghijklmnop","qrs"...
  std::string make_filler(size_t size, bool quotes) {
    std::string filler;
    for (bool is_key = true; filler.size() < size; is_key = !is_key) {
      std::string word(2 + random_.below(is_key ? 10 : 20), ' ');
      for (char& letter : word) letter = static_cast<char>('a' + random_.below(26));
      filler += quotes ? fmt::format(R"("{}"{})", word, is_key ? ':' : ',') : word;
    }
    filler.resize(size);
    return filler;
  }

  bool fifo() const { return !latest_in_group_.empty(); }

  void begin_cycle(size_t client) {
    Worker& worker = workers_[client];
    if (begun_ == count_ || base::now() > end_) {
      ++finished_;
      return;
    }
    worker.owed = std::min(batch_, count_ - begun_);
    begun_ += worker.owed;
    worker.queue = queue_;
    if (queue_count_ > 1) base::append_number(worker.queue, random_.below(queue_count_));
    if (only_ == "consume") return consume(client);

    std::array<Outgoing, max_batch> messages;
    for (size_t at = 0; at < worker.owed; ++at) {
      const uint64_t number = next_number_++;
      ids_[at] = std::to_string(id_base + number);
      if (fifo()) groups_[at] = std::to_string(assign_group(client, number));
      messages[at] = {ids_[at], filler_, groups_[at]};
    }
    worker.step = Step::sending;
    clients_.send(client, protocol_->send(worker.queue, {messages.data(), worker.owed}));
  }

  size_t assign_group(size_t client, uint64_t number) {
    size_t& group = workers_[client].group;
    group += workers_.size();
    if (group >= latest_in_group_.size()) group = client;
    group_of_.resize(number + 1);
    group_of_[number] = static_cast<uint32_t>(group);
    return group;
  }

  void consume(size_t client) {
    Worker& worker = workers_[client];
    if (worker.owed == 0 || only_ == "send") return begin_cycle(client);
    worker.step = Step::receiving;
    ++receives_;
    clients_.send(client, protocol_->receive(worker.queue, worker.owed));
  }

  void advance(size_t client, std::string_view reply) {
    Worker& worker = workers_[client];
    if (worker.step == Step::sending) {
      if (protocol_->read_sent(reply, worker.owed)) consume(client);
    } else if (worker.step == Step::removing) {
      if (protocol_->read_removed(reply, worker.removing)) consume(client);
    } else if (incoming_.clear(); protocol_->read_received(reply, incoming_)) {
      if (incoming_.empty()) return consume(client);
      if (incoming_.size() > worker.owed) give_up("more messages came than were asked for", reply);
      for (const Incoming& message : incoming_) check(message.body);
      worker.step = Step::removing;
      worker.removing = incoming_.size();
      worker.owed -= incoming_.size();
      clients_.send(client, protocol_->remove(worker.queue, incoming_));
    }
  }

  // As many are received as were sent, so if none comes twice then none is lost.
  void check(std::string_view body) {
    const auto id = base::parse_number<uint64_t>(body.substr(0, id_digits));
    if (!id || *id < id_base || body.substr(id_digits) != filler_) give_up("a body was damaged", body);
    const uint64_t number = *id - id_base;
    if (number >= seen_.size()) seen_.resize(2 * number + 1);
    if (seen_[number]) give_up("a message came twice", body);
    seen_[number] = true;
    if (!fifo() || number >= group_of_.size()) return;
    uint64_t& latest = latest_in_group_[group_of_[number]];
    if (number < latest) give_up("a group came out of order", body);
    latest = number;
  }

  const std::unique_ptr<QueueProtocol> protocol_;
  Clients clients_;
  std::vector<Worker> workers_;
  const std::string_view only_;
  const std::string_view queue_;
  const uint64_t queue_count_;
  const size_t batch_;
  const uint64_t count_;
  uint64_t next_number_;
  std::vector<uint64_t> latest_in_group_;
  const base::Instant start_ = base::now();
  const base::Instant end_;

  base::Random random_{1};
  std::string filler_;
  std::array<std::string, max_batch> ids_;
  std::array<std::string, max_batch> groups_;
  std::vector<Incoming> incoming_;
  std::vector<uint32_t> group_of_;
  std::vector<bool> seen_;
  uint64_t begun_ = 0;
  uint64_t receives_ = 0;
  size_t finished_ = 0;
};

}  // namespace

void run_queue_load(const Options& options, base::JsonWriter& report) { QueueLoad(options).run(report); }

}  // namespace stockade::bench
