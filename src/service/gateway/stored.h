#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/http.h"
#include "policy/freshness.h"
#include "service/gateway/error_scope.h"
#include "wire/cache/variance.h"

namespace stockade::gateway {

// A response that may be shared. Immutable once made, so any number of threads send it without a copy.
struct Stored {
  int status = 200;
  base::HeaderBlock headers;
  bool has_date = false;
  std::shared_ptr<const std::string> body;  // A revalidated response shares its predecessor's.
  bool answers_head = false;                // It has no body, and `head_length` is what a GET would send.
  std::optional<uint64_t> head_length;

  std::shared_ptr<const wire::Variance> variance;  // Null if the key says it all, as on SQL routes.
  std::string selector;                            // Of the request that fetched it.
  std::vector<std::string> tags;
  // Set if its content coding is outside the class of the request that fetched it: that request's header.
  std::optional<std::string> accept_encoding;
  ErrorScope scope;  // Of client traits.

  base::Instant born_at;  // When its age was zero.
  policy::Freshness freshness;
  bool joinable = true;  // False if it is of use only once revalidated.
  uint64_t version = 0;  // The same on every node that has it from one fetch.

  // Whether it answers a request with these headers, given that their keys are equal.
  bool fits(base::Headers request) const;
  // Whether it may go to this client, given that it fits.
  bool may_serve(const Client& client) const;
  bool is_restricted() const { return accept_encoding || !scope.is_universal(); }
  size_t bytes() const;
};

// Why a fetch brought nothing, in words that anybody may see.
struct Failure {
  int status = 502;
  std::string body;  // JSON.
  ErrorScope scope;  // Of request traits.
  bool reached_backend = true;

  static std::shared_ptr<Failure> make(int status, std::string_view message);

  bool applies_to(const Client& client) const {
    return scope.is_universal() || scope.includes(get_request_traits(client));
  }
};

using StoredRef = std::shared_ptr<const Stored>;
using FailureRef = std::shared_ptr<const Failure>;

}  // namespace stockade::gateway
