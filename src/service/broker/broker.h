#pragma once

#include <functional>
#include <memory>

#include "base/error.h"
#include "base/metrics.h"
#include "service/broker/calls.h"
#include "service/broker/settings.h"

namespace stockade::service {

// Every queue, behind one asynchronous interface that knows no protocol.
//
// Any thread may call, and no call blocks. Each callback runs exactly once, never inside the call, on the
// caller's net::Loop, or on a thread of the broker's if the caller has none. Calls take effect in the order
// in which they are made. A change is answered only once it is on disk; the exception is a receive from a
// standard queue that dead-letters nothing.
class Broker {
 public:
  template <class T = void>
  using Done = std::move_only_function<void(queue::Outcome<T>)>;
  using Messages = std::vector<queue::Message>;
  using WaitId = uint64_t;

  // Commits what is pending, and answers every call. The callers' loops outlive the broker.
  virtual ~Broker() = default;

  virtual void send(const SendCall& call, Done<Outcomes<Sent>> done) = 0;
  void send_one(std::string queue, const queue::Submission& submission, Done<Sent> done);

  // On a FIFO queue, each group's messages come together and in order.
  virtual WaitId receive(ReceiveCall call, Done<Messages> done) = 0;
  // Answers with the number of messages available, which is 0 if the wait ran out.
  virtual WaitId watch(WatchCall call, Done<uint64_t> done) = 0;
  // Ends a receive or a watch that is still waiting, as if its time had run out.
  virtual void stop_waiting(WaitId wait) = 0;

  // Removing a message that is already gone succeeds.
  virtual void remove(const RemoveCall& call, Done<Outcomes<>> done) = 0;
  virtual void change_leases(const ChangeLeaseCall& call, Done<Outcomes<>> done) = 0;
  virtual void dead_letter(DeadLetterCall call, Done<Outcomes<>> done) = 0;

  virtual void peek(const PeekCall& call, Done<Messages> done) = 0;
  virtual void describe(const std::string& queue, Done<QueueInfo> done) = 0;
  virtual void list(const ListCall& call, Done<std::vector<QueueInfo>> done) = 0;

  virtual void create(CreateCall call, Done<QueueInfo> done) = 0;
  virtual void update(UpdateCall call, Done<> done) = 0;
  virtual void destroy(const std::string& queue, Done<> done) = 0;
  // Answers with the number of messages removed.
  virtual void purge(const std::string& queue, Done<uint64_t> done) = 0;
  virtual void start_move(const MoveCall& call, Done<queue::MoveTask> done) = 0;
  virtual void cancel_move(const CancelMoveCall& call, Done<queue::MoveTask> done) = 0;

  // Writes a consistent copy of the store to a new file while calls go on, and answers with its size.
  virtual void back_up(std::string path, Done<uint64_t> done) = 0;

  // For a reload. Whatever passes the check can be applied.
  virtual base::Result<> check(const BrokerSettings& settings) const = 0;
  virtual void apply(const BrokerSettings& settings) = 0;

  // Ends every wait, and lets no later call wait. All else goes on working.
  virtual void begin_shutdown() = 0;

  virtual void report(base::Report& report) const = 0;
};

// What can be checked without opening the store.
base::Result<> check_queue(std::string_view name, const queue::QueueSettings& settings);
base::Result<> check_broker_settings(const BrokerSettings& settings);

// Opens the store, or makes it, and recovers its queues. Blocks until they are ready.
base::Result<std::unique_ptr<Broker>> open_broker(const BrokerSettings& settings);

}  // namespace stockade::service
