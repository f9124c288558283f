#include "service/gateway/error_scope.h"

#include <algorithm>
#include <functional>

#include "service/gateway/client.h"

namespace stockade::gateway {
namespace {

// With two, a pair of blocked bots would pass for an outage.
constexpr size_t min_samples_to_generalize = 3;

// base::TextHash has a different seed in each process.
uint64_t hash_trait(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

RequestTraits get_request_traits(const Client& client) {
  const net::Request& request = client.request();
  std::string content(request.target);
  wire::Variance{.credentials = true, .all_headers = true}.append_selector(request.headers, content);
  return {hash_trait(client.address.get_subscriber().as_bytes()),
          hash_trait(request.header("user-agent").value_or("")), hash_trait(content)};
}

RequestTraits to_client_traits(RequestTraits traits) {
  traits.back() = 0;
  return traits;
}

bool ErrorScope::includes(const RequestTraits& traits) const {
  if (is_universal() || std::ranges::contains(samples, traits)) return true;
  if (samples.size() < min_samples_to_generalize) return false;
  for (size_t index = 0; index < traits.size(); ++index) {
    const uint64_t first = samples.front()[index];
    const bool is_common =
        std::ranges::all_of(samples, [&](const RequestTraits& sample) { return sample[index] == first; });
    if (is_common && traits[index] != first) return false;
  }
  return true;
}

ErrorScope ErrorScope::add_sample(const RequestTraits& traits) const {
  ErrorScope extended = *this;
  if (is_universal() || !includes(traits)) extended.samples.push_back(traits);
  return extended;
}

}  // namespace stockade::gateway
