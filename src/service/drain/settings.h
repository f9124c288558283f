#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "net/tls.h"
#include "policy/backoff.h"
#include "service/gateway/path_pattern.h"

namespace stockade::drain {

struct CredentialSettings {
  enum class Source {
    standard,   // The environment, then the shared files and their `credential_process`.
    container,  // The endpoint that ECS or EKS names in the environment.
    instance,   // EC2's metadata service.
  };

  Source source = Source::standard;
  std::string profile;       // If set, the environment's keys are passed over.
  std::string metadata_url;  // For `instance`. Empty for the environment's, or else EC2's usual address.

  bool operator==(const CredentialSettings&) const = default;
};

// A queue on AWS SQS or a compatible server.
struct RemoteSettings {
  std::string url;
  std::string region;       // Empty for the URL's, or else the environment's.
  std::string dead_letter;  // A name or a URL. Empty for the redrive policy's, or else "<name>-dlq".
  std::optional<uint32_t> max_receives;
  std::chrono::seconds poll_wait = 20s;
  base::Duration timeout = 10s;  // For a call, beyond any wait that it asks for.
  CredentialSettings credentials;
  net::TlsTrust tls;

  bool operator==(const RemoteSettings&) const = default;
};

struct DrainSettings {
  std::string name;
  std::string queue;  // A name, even when the queue is remote.
  std::optional<RemoteSettings> remote;
  std::string backend;

  // Exactly one of these three is set.
  std::string table;
  std::string sql;
  std::string path;

  bool ignore_unknown = false;
  std::vector<std::string> params;
  std::string content_type;  // Empty to choose between JSON and plain text by the body.

  bool exactly_once = true;
  // The least time for which the ledger remembers a remote message. Those of our own queues are never
  // forgotten, and their ranges are merged at least this often.
  base::Duration dedup_window = 10min;

  size_t batch_size = 500;
  size_t concurrency = 1;
  policy::Backoff backoff;
  base::Duration max_retry_age = 1h;
  std::vector<gateway::PathPattern> invalidates;

  bool fifo() const { return queue.ends_with(".fifo"); }
  bool operator==(const DrainSettings&) const = default;
};

}  // namespace stockade::drain
