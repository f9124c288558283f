#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/options.h"

namespace stockade::bench {

// A body is its id and then filler. Both ways, it is in the form that escaped() gives.
struct Outgoing {
  std::string_view id;
  std::string_view filler;
  std::string_view group;  // Empty on a standard queue.
};

struct Incoming {
  std::string_view body;
  std::string_view receipt;
};

// How one kind of server is asked to send, receive and delete. Each is one write and one round trip.
// Requests are valid until the next call. The readers return false until the whole reply has come, and give
// up on any failure, of the call or of one entry.
class QueueProtocol {
 public:
  virtual ~QueueProtocol() = default;

  // For letters, digits and the punctuation of JSON.
  virtual std::string escaped(std::string_view text) const { return std::string(text); }

  virtual std::string_view send(std::string_view queue, std::span<const Outgoing> messages) = 0;
  virtual std::string_view receive(std::string_view queue, size_t most) = 0;
  virtual std::string_view remove(std::string_view queue, std::span<const Incoming> messages) = 0;

  virtual bool read_sent(std::string_view reply, size_t count) = 0;
  virtual bool read_received(std::string_view reply, std::vector<Incoming>& messages) = 0;
  virtual bool read_removed(std::string_view reply, size_t count) = 0;
};

std::unique_ptr<QueueProtocol> make_sqs_json(const Options& options);
std::unique_ptr<QueueProtocol> make_sqs_query(const Options& options);
std::unique_ptr<QueueProtocol> make_redis_streams();

}  // namespace stockade::bench
