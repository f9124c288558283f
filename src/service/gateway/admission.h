#pragma once

#include <memory>
#include <string>
#include <vector>

#include "service/gateway/peers.h"
#include "service/gateway/settings.h"

namespace stockade::gateway {

struct Client;

// The token buckets of one [admission] table. Thread-safe.
class Admission : public std::enable_shared_from_this<Admission> {
 public:
  enum class Verdict { admitted, refused, undecided };

  // `name` tells clients which policy a RateLimit header is about. With `peers`, the buckets are those of
  // every node's table with this `scope`.
  Admission(std::string_view name, AdmissionSettings settings, Peers* peers, std::string_view scope);
  ~Admission();

  // Spends a token, or answers 429. In a cluster it may do neither, and then one of the next two must follow.
  Verdict admit(Client& client);
  // Later, answers 429 or calls `admitted`.
  void decide(Client client, std::move_only_function<void(Client)> admitted);
  // For a client that has been turned away since, which must not be a way to try for nothing.
  void charge(std::string_view bucket, net::Loop& loop);

  std::string bucket_name(const Client& client) const;

  const AdmissionSettings& settings() const { return settings_; }
  size_t client_count() const;

 private:
  struct Shard;

  std::string_view given_name(const Client& client) const;
  uint64_t identify(const Client& client) const;
  Ruling take(const Client& client);
  bool carry_out(const Ruling& ruling, Client& client) const;

  const AdmissionSettings settings_;
  const std::string lines_before_count_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::shared_ptr<SharedBuckets> shared_;  // In a cluster, instead of the shards.
};

// The nearest hop that is not a trusted proxy: all that lies further out is the client's own word.
net::Ip find_client_address(const net::Request& request, const std::vector<net::Network>& trusted_proxies);

bool is_trusted(const net::Ip& ip, const std::vector<net::Network>& trusted_proxies);

}  // namespace stockade::gateway
