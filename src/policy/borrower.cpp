#include "policy/borrower.h"

#include <algorithm>
#include <numeric>

namespace stockade::policy {
namespace {

constexpr base::Duration peak_memory = 200ms;
// Permits that nobody else needs are kept this long, which spares the next wave a wait and the backend its
// connections.
constexpr base::Duration linger = 10s;
// A holder learns of the others' needs only by asking.
constexpr base::Duration holder_interval = 100ms;
constexpr base::Duration idle_interval = 500ms;

}  // namespace

Partition::Partition(size_t ceiling, size_t max_nodes)
    : floor(std::max<size_t>(1, ceiling / (max_nodes == 1 ? 1 : 2 * max_nodes))),
      pool(ceiling - std::min(ceiling, floor * max_nodes)) {}

std::vector<size_t> fair_shares(size_t pool, std::span<const size_t> needs) {
  std::vector<size_t> order(needs.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return std::min(needs[node], pool); });
  std::vector<size_t> shares(needs.size());
  size_t left = order.size();
  for (const size_t node : order) {
    shares[node] = std::min(needs[node], pool / left--);
    pool -= shares[node];
  }
  return shares;
}

void Borrower::observe(size_t need, base::Instant now) {
  if (now >= lapses_at_) granted_ = 0;
  if (need > 0) needed_at_ = now;
  if (need < need_ && now - peak_at_ < peak_memory) return;
  need_ = need;
  peak_at_ = now;
}

Borrower::Request Borrower::request(size_t pool, size_t used, base::Instant now) const {
  std::vector<size_t> needs = needs_;
  needs[place_] = std::min(need_, pool);
  const std::vector<size_t> shares = fair_shares(pool, needs);
  const size_t spare = pool - std::reduce(shares.begin(), shares.end());
  const size_t kept = now - needed_at_ < linger ? std::min(granted_, shares[place_] + spare) : 0;
  return {.held = std::max(granted_, used), .need = needs[place_], .ask = std::max(shares[place_], kept)};
}

bool Borrower::is_due(const Request& request, base::Instant now) const {
  return request != sent_ || request.ask != granted_ ||
         now - sent_at_ >= (request.held > 0 || request.need > 0 ? holder_interval : idle_interval);
}

void Borrower::on_sent(const Request& request, base::Instant now) {
  sent_ = request;
  sent_at_ = now;
}

// The lease is counted from the asking, so it ends here before it does at the lender.
void Borrower::on_granted(size_t granted, base::Duration lease, std::vector<size_t> needs, size_t place) {
  granted_ = std::min(granted, sent_.ask);
  lapses_at_ = sent_at_ + lease;
  if (place >= needs.size()) return;
  needs_ = std::move(needs);
  place_ = place;
}

}  // namespace stockade::policy
