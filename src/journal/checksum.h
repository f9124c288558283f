#pragma once

#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace stockade::journal {

// Seeded with the row's key, so that sound bytes in the wrong row are caught too.
inline uint64_t checksum(uint64_t key, std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), key);
}

}  // namespace stockade::journal
