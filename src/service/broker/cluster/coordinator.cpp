#include "service/broker/cluster/coordinator.h"

#include <future>
#include <thread>

#include "base/log.h"
#include "journal/postgres_journal.h"

namespace stockade::service {
namespace {

constexpr base::Duration round_interval = 250ms;
// After a failure, callers do not hurry the next attempt.
constexpr base::Duration pause_after_failure = 100ms;
// A live node renews its lease at least every half second.
constexpr base::Duration renewal_watch = 1500ms;
constexpr std::string_view store_in_use =
    "another Stockade process is using the queue store; to share it, give each process a [cluster] table";

}  // namespace

Coordinator::Coordinator(const BrokerSettings& settings)
    : self_(base::thread_random().next() | 1),
      url_(settings.store.url),
      lease_(settings.node.lease),
      session_(url_),
      catalog_(session_, self_),
      declared_(settings.declared()),
      store_session_(url_),
      local_(LocalBroker::open_member(
          settings, std::make_unique<journal::PostgresJournal>(store_session_),
          [this](std::string_view name) { return directory()->queues.contains(name); })) {}

base::Result<> Coordinator::start(std::string address) {
  address_ = std::move(address);
  if (session_.connect()) {
    if (auto prepared = journal::PostgresJournal::prepare(session_); !prepared) return prepared;
    prepared_ = true;
    if (!renew_lease(catalog_) && is_other_node_renewing()) return base::fail("{}", store_in_use);
  }
  lease_thread_ = std::thread(&Coordinator::keep_lease, this);
  round_thread_ = std::thread(&Coordinator::run_rounds, this);
  return {};
}

Coordinator::~Coordinator() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (lease_thread_.joinable()) lease_thread_.join();
  if (round_thread_.joinable()) round_thread_.join();
  local_.reset();
  // If this fails, the lease runs out by itself.
  if (prepared_) std::ignore = catalog_.leave();
}

std::shared_ptr<const Directory> Coordinator::directory() const {
  const std::lock_guard lock(mutex_);
  return directory_;
}

std::string Coordinator::problem() const {
  const std::lock_guard lock(mutex_);
  return round_problem_.empty() ? lease_problem_ : round_problem_;
}

void Coordinator::after_round(AfterRound task, std::optional<queue::Definition> wanted) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(task));
  if (wanted) wanted_.push_back(std::move(*wanted));
  changed_.notify_all();
}

void Coordinator::declare(const BrokerSettings& settings) {
  const std::lock_guard lock(mutex_);
  declared_ = settings.declared();
  declarations_made_ = false;
}

void Coordinator::note(std::string& slot, const base::Result<>& outcome) {
  const std::lock_guard lock(mutex_);
  const bool was_well = lease_problem_.empty() && round_problem_.empty();
  slot = outcome ? "" : outcome.error().message;
  if (was_well && !outcome) base::log_line(base::LogLevel::warning, slot);
  if (!was_well && lease_problem_.empty() && round_problem_.empty()) {
    base::log_line(base::LogLevel::info, "the queue store is working again");
  }
}

// The store starts its count later than this node does, and the margin allows for their clocks' rates.
bool Coordinator::renew_lease(journal::PostgresCatalog& catalog) {
  const base::Instant start = base::now();
  const base::Result<bool> granted = catalog.renew_lease(address_, lease_);
  if (!granted) {
    note(lease_problem_, std::unexpected(granted.error()));
  } else if (*granted) {
    local_->extend_lease(start + lease_ - lease_ / 20);
    note(lease_problem_, {});
  } else {
    note(lease_problem_, base::fail("{}", store_in_use));
  }
  return granted.value_or(true);
}

// The lease in the way may be that of this process's own predecessor, which crashed. That one runs out.
bool Coordinator::is_other_node_renewing() {
  const auto before = catalog_.read_lease_expiry();
  for (const base::Instant end = base::now() + renewal_watch; before && base::now() < end;) {
    std::this_thread::sleep_for(100ms);
    if (renew_lease(catalog_)) return false;
    if (const auto after = catalog_.read_lease_expiry(); after && *after != *before)
      return !renew_lease(catalog_);
  }
  return false;
}

void Coordinator::keep_lease() {
  journal::PostgresSession session(url_);
  journal::PostgresCatalog catalog(session, self_);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::min(lease_ / 6, 2 * round_interval), [this] { return stopping_; })) {
    lock.unlock();
    renew_lease(catalog);
    lock.lock();
  }
}

void Coordinator::run_rounds() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    std::vector<AfterRound> tasks = std::exchange(waiting_, {});
    std::vector<queue::Definition> wanted = std::exchange(wanted_, {});
    if (!std::exchange(declarations_made_, true)) {
      for (const auto& [name, settings] : declared_) wanted.push_back(new_definition(name, settings, {}));
    }
    lock.unlock();

    // Taken before the directory is read, so that a claim can never date from an earlier lease.
    const std::optional<uint64_t> term = local_->term();
    const auto fresh = refresh(wanted);
    note(round_problem_, fresh && term ? rearrange(*directory(), *term) : fresh);
    for (AfterRound& task : tasks) task(fresh.has_value());

    lock.lock();
    declarations_made_ &= fresh.has_value();
    if (!fresh) changed_.wait_for(lock, pause_after_failure, [this] { return stopping_; });
    changed_.wait_for(lock, round_interval, [this] { return stopping_ || !waiting_.empty(); });
  }
}

base::Result<> Coordinator::refresh(const std::vector<queue::Definition>& wanted) {
  if (!prepared_) {
    if (auto prepared = journal::PostgresJournal::prepare(session_); !prepared) return prepared;
    prepared_ = true;
  }
  if (!wanted.empty()) {
    if (const auto made = catalog_.create(wanted); !made) return std::unexpected(made.error());
  }
  auto membership = catalog_.read_membership();
  if (!membership) return std::unexpected(membership.error());
  if (*membership == directory()->membership) return {};
  const auto catalog = catalog_.read_catalog();
  if (!catalog) return std::unexpected(catalog.error());
  std::shared_ptr<const Directory> next = std::make_shared<Directory>(std::move(*membership), *catalog);
  const std::lock_guard lock(mutex_);
  directory_.swap(next);
  return {};
}

base::Result<> Coordinator::rearrange(const Directory& directory, uint64_t term) {
  const std::pair situation(directory.membership, term);
  if (arranged_for_ == situation) return {};
  std::set<std::string> unwanted = local_->held();
  std::vector<uint64_t> to_release;
  std::vector<uint64_t> to_claim;
  for (const auto& [name, entry] : directory.queues) {
    if (entry.wanted != self_) {
      if (entry.owner == self_) to_release.push_back(entry.identity);
    } else if (entry.owner == self_ && unwanted.contains(name)) {
      unwanted.erase(name);
    } else if (entry.owner == self_ || !directory.is_alive(entry.owner)) {
      to_claim.push_back(entry.identity);
    }
  }

  // Even with nothing to release, this waits for the commit of any queue that is being destroyed, which a
  // claim would otherwise fence off.
  if (!unwanted.empty() || !to_claim.empty() || !to_release.empty()) {
    std::promise<void> released;
    const std::future<void> done = released.get_future();
    local_->release(
        {unwanted.begin(), unwanted.end()},
        [released = std::move(released)](const queue::Outcome<>&) mutable { released.set_value(); });
    done.wait();
  }
  if (!to_release.empty()) {
    if (auto released = catalog_.release(to_release); !released) return released;
  }
  if (!to_claim.empty()) {
    const auto claims = catalog_.claim(to_claim);
    if (!claims) return std::unexpected(claims.error());
    journal::PostgresJournal reader(session_);
    if (auto adopted = local_->adopt(reader, *claims, term); !adopted) return adopted;
    // An owner that seemed dead has renewed its lease after all.
    if (claims->size() < to_claim.size()) return {};
  }
  arranged_for_ = situation;
  return {};
}

}  // namespace stockade::service
