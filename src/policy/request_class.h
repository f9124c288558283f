#pragma once

#include <cstdint>
#include <string>

namespace stockade::policy {

// Who sent a request, and what kind of work it asks for. The default value is one anonymous client.
struct RequestClass {
  uint64_t address = 0;    // A hash of the client's address.
  uint64_t agent = 0;      // A hash of what tells apart the clients behind that address.
  std::string path_shape;  // The method and path without identifiers, as in "GET /users/*". May be empty.

  uint64_t get_client() const { return address + agent; }
};

}  // namespace stockade::policy
