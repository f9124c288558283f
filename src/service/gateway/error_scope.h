#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace stockade::gateway {

struct Client;

// Hashes of the attributes by which an origin may single a request out. They are equal on every node.
using RequestTraits = std::array<uint64_t, 3>;

// The client's address, its User-Agent, and its target with all headers but the harmless ones. `client` must
// still be unanswered.
RequestTraits get_request_traits(const Client& client);
// Without the last of those, for an error whose Vary says which headers it depends on.
RequestTraits to_client_traits(RequestTraits traits);

// The requests that an error is known to apply to.
//
// At first those are the requests that got it. Once three distinct ones have, it also applies to any request
// that has every trait that they have in common. So an error for one address or one User-Agent never reaches
// another, and an origin that fails for everybody is asked at most six times in a row.
struct ErrorScope {
  std::vector<RequestTraits> samples;  // Empty for an error that applies to every request.

  bool is_universal() const { return samples.empty(); }
  bool includes(const RequestTraits& traits) const;
  // The scope after one more request has failed. From a universal scope, it has only that request.
  ErrorScope add_sample(const RequestTraits& traits) const;
};

}  // namespace stockade::gateway
