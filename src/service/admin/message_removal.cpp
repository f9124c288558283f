#include "service/admin/message_removal.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace stockade::service {
namespace {

// Nothing indexes messages by id, so it pages through the queue, oldest first. A sequence number goes
// straight to its message.
class RemovalTask : public std::enable_shared_from_this<RemovalTask> {
 public:
  RemovalTask(Broker& broker, std::weak_ptr<DrainApi> drains, AdminCall call, MessageRemoval removal)
      : broker_(broker),
        drains_(std::move(drains)),
        call_(std::move(call)),
        removal_(std::move(removal)),
        id_(call_.parameter("id").value_or("")) {}

  void start() {
    if (id_.empty() || id_.size() > 128)
      return call_.refuse(400, "id must be a message's id or sequence number, as peek shows them");
    if (removal_.is_remote) return remove();
    sequence_ = base::parse_number<queue::Sequence>(id_);
    search(std::max<queue::Sequence>(sequence_.value_or(0), 1) - 1);
  }

 private:
  // A drain's attempt is usually over in a moment, and then the message can be taken.
  static constexpr base::Duration delivery_timeout = 5s;
  static constexpr base::Duration retry_interval = 20ms;
  static constexpr std::string_view cause = "dead-lettered by an operator";

  void search(queue::Sequence after) {
    const PeekCall page{removal_.queue, after, sequence_ ? 1U : 1000U, PeekRange::max_bytes};
    broker_.peek(page, [this, self = shared_from_this()](queue::Outcome<Broker::Messages> messages) {
      if (!messages) return refuse_call(call_, messages.error());
      const auto found = std::ranges::find_if(*messages, [&](const queue::Message& message) {
        return sequence_ ? message.receipt.sequence == sequence_ : base::iequals(message.id.text(), id_);
      });
      if (found != messages->end()) {
        id_ = found->id.text();
        receipt_ = found->receipt;
        return remove();
      }
      if (!sequence_ && !messages->empty()) return search(messages->back().receipt.sequence);
      call_.refuse(404, fmt::format("{} has no message {}", removal_.queue, base::printable(id_)));
    });
  }

  void remove() {
    if (!deadline_) deadline_ = base::now() + delivery_timeout;
    const auto self = shared_from_this();
    if (removal_.is_remote) {
      const auto drains = drains_.lock();
      if (!drains) return;
      return drains->remove_remote_message(
          removal_.queue, id_, removal_.dead_letter ? std::optional<std::string>(cause) : std::nullopt,
          [self](const queue::Outcome<>& removed) { self->finish(removed); });
    }
    const auto done = [self](queue::Outcome<Outcomes<>> outcomes) {
      self->finish(outcomes ? outcomes->front() : std::unexpected(outcomes.error()));
    };
    if (!removal_.dead_letter) return broker_.remove({removal_.queue, {receipt_}, true}, done);
    broker_.dead_letter({removal_.queue, {{receipt_, std::string(cause)}}, true}, done);
  }

  void finish(const queue::Outcome<>& removed) {
    const auto drains = drains_.lock();
    if (!drains) return;
    if (!removed && removed.error().code == queue::Refusal::being_delivered && base::now() < deadline_)
      return drains->run_after(retry_interval, [self = shared_from_this()] { self->remove(); });
    if (!removed) return refuse_call(call_, removed.error());
    drains->forget_message(removal_.queue, id_);
    respond_with_object(call_, [&](base::JsonWriter& json) {
      json.member(removal_.dead_letter ? "dead_lettered" : "deleted", id_);
    });
  }

  Broker& broker_;
  const std::weak_ptr<DrainApi> drains_;
  AdminCall call_;
  const MessageRemoval removal_;
  std::string id_;
  std::optional<queue::Sequence> sequence_;
  queue::Receipt receipt_;
  std::optional<base::Instant> deadline_;
};

}  // namespace

void remove_message(Broker& broker, std::weak_ptr<DrainApi> drains, AdminCall call, MessageRemoval removal) {
  std::make_shared<RemovalTask>(broker, std::move(drains), std::move(call), std::move(removal))->start();
}

}  // namespace stockade::service
