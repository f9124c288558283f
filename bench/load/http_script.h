#pragma once

#include <string>
#include <string_view>

#include "base/random.h"
#include "common/options.h"
#include "load/http_reply.h"

namespace stockade::bench {

// What to ask of an HTTP server, and what a right answer is.
class HttpScript {
 public:
  explicit HttpScript(const Options& options);

  uint64_t next_key();
  // Valid until the next call.
  std::string_view request(uint64_t key);
  // Gives up if a success has the wrong body.
  void check(const HttpReply& reply, uint64_t key);

 private:
  const std::string head_;
  const std::string_view body_;
  const std::string_view expected_text_;
  const uint64_t expected_bytes_;
  const std::string_view order_;
  const uint64_t first_key_;
  const uint64_t key_count_;
  uint64_t drawn_ = 0;
  base::Random random_;
  std::string request_;
  std::string scratch_;
};

}  // namespace stockade::bench
