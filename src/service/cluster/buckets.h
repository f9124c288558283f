#pragma once

#include <mutex>
#include <unordered_map>

#include "policy/bucket_table.h"
#include "service/cluster/link.h"
#include "service/gateway/peers.h"
#include "service/gateway/settings.h"

namespace stockade::cluster {

// Token buckets that live in Valkey. Each node keeps a copy of those that it uses, which lacks only the
// others' latest spending, so a refusal needs no round trip. Nor does an admission: a node may spend a small
// credit before it reports, and a bucket that is overdrawn that way refills from below zero. Only a burst
// that outruns the credit waits for Valkey's word.
//
// A node that cannot reach Valkey pays `max_nodes` tokens a request from its copy, and so keeps to its part
// of the rate.
class Buckets final : public gateway::SharedBuckets, public std::enable_shared_from_this<Buckets> {
 public:
  Buckets(std::weak_ptr<Link> link, size_t max_nodes, std::string scope,
          const gateway::AdmissionSettings& settings);

  std::optional<gateway::Ruling> take(std::string_view client, base::Instant now) override;
  void ask(std::string_view client, net::Loop& loop,
           std::move_only_function<void(gateway::Ruling)> done) override;
  size_t size() const override;

  // On valkey_loop(), every few milliseconds.
  void tick(base::Instant now);

 private:
  struct Asker {
    net::Loop* loop;
    std::move_only_function<void(gateway::Ruling)> done;
  };

  // What Valkey has yet to confirm of one bucket.
  struct Account {
    std::string client;
    size_t spent = 0;
    size_t reported = 0;  // The part of `spent` that is in the report under way.
    base::Instant first_spent_at;
    std::vector<Asker> askers;
    size_t asked = 0;  // The askers that the report under way speaks for.
  };

  // These need the lock.
  policy::TokenBucket& copy_of(uint64_t id, base::Instant now);
  gateway::Ruling ruling(policy::TokenBucket& copy, bool admitted, base::Instant now) const;
  gateway::Ruling take_alone(policy::TokenBucket& copy, base::Instant now) const;
  void settle_alone(base::Instant now);
  void hasten();

  void report();
  void on_reply(const std::vector<uint64_t>& ids, const std::optional<valkey::Reply>& reply);

  const std::weak_ptr<Link> link_;  // Locked only on valkey_loop().
  const size_t max_nodes_;
  const std::string scope_;
  const policy::Rate rate_;
  const size_t max_clients_;
  const size_t credit_;

  mutable std::mutex mutex_;  // Guards all below.
  policy::BucketTable copies_;
  std::unordered_map<uint64_t, Account> accounts_;
  bool alone_ = false;
  bool urgent_ = false;
  size_t calls_under_way_ = 0;
  base::Instant reported_at_;
};

}  // namespace stockade::cluster
