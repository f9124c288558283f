#pragma once

// Keeps this node's lease, and has it own the queues that the directory gives it.
//
// One thread renews the lease. Another works in rounds: it reads the directory, gives up the queues that
// should be elsewhere, and claims and reads those that should be here. Each has its own connection, so that
// reading a deep queue never costs the lease.

#include <condition_variable>
#include <mutex>
#include <thread>

#include "service/broker/cluster/directory.h"
#include "service/broker/local_broker.h"

namespace stockade::service {

class Coordinator {
 public:
  explicit Coordinator(const BrokerSettings& settings);
  // Commits what is pending, and frees this node's queues for the others.
  ~Coordinator();

  // `address` is where other nodes reach this one, or is empty if it is standalone. A store that is down is
  // waited for in the background; any other fault of the store's is returned.
  base::Result<> start(std::string address);

  journal::NodeId self() const { return self_; }
  LocalBroker& local() const { return *local_; }

  // The rest is for any thread.
  std::shared_ptr<const Directory> directory() const;
  // Why the store cannot be used now, or an empty text.
  std::string problem() const;

  // Calls `task`, on the coordinator's thread, after a round that starts later than this call. It is told
  // whether the directory could be read. That round first makes `wanted`, unless its name is taken.
  using AfterRound = std::move_only_function<void(bool fresh)>;
  void after_round(AfterRound task, std::optional<queue::Definition> wanted = {});
  void declare(const BrokerSettings& settings);

 private:
  void keep_lease();
  // False if another node's lease keeps this one out.
  bool renew_lease(journal::PostgresCatalog& catalog);
  bool is_other_node_renewing();
  void run_rounds();
  base::Result<> refresh(const std::vector<queue::Definition>& wanted);
  base::Result<> rearrange(const Directory& directory, uint64_t term);
  void note(std::string& slot, const base::Result<>& outcome);

  const journal::NodeId self_;
  const std::string url_;
  const base::Duration lease_;
  std::string address_;

  // For rounds.
  journal::PostgresSession session_;
  journal::PostgresCatalog catalog_;
  bool prepared_ = false;
  std::optional<std::pair<journal::Membership, uint64_t>> arranged_for_;  // With the term.

  mutable std::mutex mutex_;  // Guards the members down to the next gap. Never held while calling `local_`.
  std::condition_variable changed_;
  std::shared_ptr<const Directory> directory_ = std::make_shared<Directory>();
  std::map<std::string, queue::QueueSettings> declared_;
  bool declarations_made_ = false;
  std::vector<queue::Definition> wanted_;
  std::vector<AfterRound> waiting_;
  std::string lease_problem_;
  std::string round_problem_;
  bool stopping_ = false;

  journal::PostgresSession store_session_;
  std::unique_ptr<LocalBroker> local_;
  std::thread lease_thread_;
  std::thread round_thread_;
};

}  // namespace stockade::service
