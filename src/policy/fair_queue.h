#pragma once

#include <boost/intrusive/list.hpp>

#include <cstdint>
#include <unordered_map>

#include "base/time.h"
#include "policy/budget_terms.h"
#include "policy/request_class.h"

namespace stockade::policy {

class FairQueue;
struct Flow;
struct Lane;
struct PathQueues;

// Work that waits for a permit. Its owner must not move it while it is linked.
struct Waiting : boost::intrusive::list_base_hook<> {
  Lane* lane = nullptr;
  Priority priority = Priority::live;
  base::Instant since;
  RequestClass request_class;

  // The scheduler's, and valid while it is linked.
  PathQueues* path = nullptr;
  FairQueue* queue = nullptr;
  Flow* flow = nullptr;
  boost::intrusive::list_member_hook<> flow_hook;
};

// The waiters from one address, or from one agent at an address. It exists only while there are any.
struct Flow : boost::intrusive::list_base_hook<> {
  using Waiters = boost::intrusive::list<
      Waiting, boost::intrusive::member_hook<Waiting, decltype(Waiting::flow_hook), &Waiting::flow_hook>>;

  uint64_t key = 0;
  Flow* parent = nullptr;
  boost::intrusive::list<Flow> children;  // In the order of their turns.
  Waiters waiters;                        // Of an agent, oldest first.
  base::Instant last_arrival;
  bool was_served = false;
};

// A wait queue that serves addresses round-robin, and the agents at each address round-robin, so that a
// client gains nothing by opening more connections or by varying its User-Agent. Not thread-safe.
//
// A client's own requests are served oldest first. Under overload that would serve only clients that have
// given up, so requests that arrived after `fresh_since` go first, newest first. When there are none the
// oldest go first again, which serves the most before their deadlines.
class FairQueue : public boost::intrusive::list_base_hook<> {
 public:
  FairQueue() = default;
  FairQueue(const FairQueue&) = delete;
  ~FairQueue();

  // Inserts in order of `since`. That is O(1) for the newest and for the oldest.
  void push(Waiting& waiting);
  void remove(Waiting& waiting);

  // The next to be served. `fresh_since` is Instant::max() unless the backend is overloaded.
  Waiting& peek(base::Instant fresh_since);
  // Removes what peek() returned, and ends its client's turn.
  void pop(Waiting& waiting);

  Waiting& get_oldest() { return by_age_.front(); }
  size_t size() const { return by_age_.size(); }
  bool empty() const { return by_age_.empty(); }

 private:
  Flow& find_or_add_child(Flow& parent, uint64_t key);

  std::unordered_map<uint64_t, Flow> flows_;
  Flow root_;
  boost::intrusive::list<Waiting> by_age_;
};

}  // namespace stockade::policy
