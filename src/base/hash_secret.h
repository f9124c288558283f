#pragma once

#include <string>

#include "base/random.h"

namespace stockade::base {

// What seeds TextHash. Only a simulation changes it, so that a table's evictions replay, and only while no
// table that it did not make itself is in use.
inline std::string& text_hash_secret() {
  static std::string secret = secure_random_bytes(192);
  return secret;
}

}  // namespace stockade::base
