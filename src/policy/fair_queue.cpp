#include "policy/fair_queue.h"

#include <algorithm>

#include "base/random.h"

namespace stockade::policy {
namespace {

void insert_by_age(auto& list, Waiting& waiting) {
  if (list.empty() || waiting.since < list.front().since) return list.push_front(waiting);
  auto position = list.end();
  while (std::prev(position)->since > waiting.since) --position;
  list.insert(position, waiting);
}

}  // namespace

FairQueue::~FairQueue() {
  while (!empty()) remove(get_oldest());
}

Flow& FairQueue::find_or_add_child(Flow& parent, uint64_t key) {
  // Mixed with the parent's, so that one table holds both levels.
  key = base::Random(parent.key + base::Random(key).next()).next();
  const auto [entry, added] = flows_.try_emplace(key);
  Flow& flow = entry->second;
  if (added) {
    flow.key = key;
    flow.parent = &parent;
    parent.children.push_back(flow);
  }
  return flow;
}

void FairQueue::push(Waiting& waiting) {
  Flow& address = find_or_add_child(root_, waiting.request_class.address);
  Flow& agent = find_or_add_child(address, waiting.request_class.agent);
  for (Flow* flow : {&address, &agent}) flow->last_arrival = std::max(flow->last_arrival, waiting.since);
  waiting.queue = this;
  waiting.flow = &agent;
  insert_by_age(agent.waiters, waiting);
  insert_by_age(by_age_, waiting);
}

void FairQueue::remove(Waiting& waiting) {
  by_age_.erase(by_age_.iterator_to(waiting));
  Flow* flow = waiting.flow;
  flow->waiters.erase(flow->waiters.iterator_to(waiting));
  while (flow != &root_ && flow->waiters.empty() && flow->children.empty()) {
    Flow* const parent = flow->parent;
    parent->children.erase(parent->children.iterator_to(*flow));
    flows_.erase(uint64_t{flow->key});
    flow = parent;
  }
}

Waiting& FairQueue::peek(base::Instant fresh_since) {
  Flow* flow = &root_;
  while (!flow->children.empty()) {
    Flow& last = flow->children.back();
    flow = !last.was_served && last.last_arrival >= fresh_since ? &last : &flow->children.front();
  }
  return flow->waiters.back().since >= fresh_since ? flow->waiters.back() : flow->waiters.front();
}

void FairQueue::pop(Waiting& waiting) {
  for (Flow* flow = waiting.flow; flow != &root_; flow = flow->parent) {
    auto& siblings = flow->parent->children;
    siblings.splice(siblings.end(), siblings, siblings.iterator_to(*flow));
    flow->was_served = true;
  }
  remove(waiting);
}

}  // namespace stockade::policy
