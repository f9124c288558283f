#include "service/gateway/stored.h"

#include "net/error_reply.h"
#include "service/gateway/client.h"

namespace stockade::gateway {

bool Stored::fits(base::Headers request) const {
  if (!variance) return true;
  thread_local std::string theirs;
  theirs.clear();
  variance->append_selector(request, theirs);
  return theirs == selector;
}

bool Stored::may_serve(const Client& client) const {
  // A redirect must keep the client's query, and an error may be due to the parameters that were removed.
  if (status != 200 && client.ignored == wire::Ignored::query) return false;
  if (accept_encoding && accept_encoding != base::joined_header(client.request().headers, "accept-encoding"))
    return false;
  return scope.is_universal() || scope.includes(to_client_traits(get_request_traits(client)));
}

size_t Stored::bytes() const {
  constexpr size_t allocation_overhead = 256;
  size_t total = sizeof(Stored) + allocation_overhead + body->capacity() + selector.size() +
                 accept_encoding.value_or("").size() + headers.lines().size() +
                 base::Headers(headers).size_bytes();
  for (const std::string& tag : tags) total += 2 * tag.size() + 128;
  return total;
}

std::shared_ptr<Failure> Failure::make(int status, std::string_view message) {
  return std::make_shared<Failure>(status, net::error_body(message));
}

}  // namespace stockade::gateway
