#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "base/text.h"
#include "net/descriptor.h"

namespace stockade::net {

// Copies of the large bodies that one loop sends most often, in memory files. The kernel sends a file's pages
// as they are, where it must allocate and fill new ones for each write from our memory. A file is never
// changed, so it may be closed while its pages are on their way.
class HotBodies {
 public:
  // Notes a sending of `body`, which is constant while `owner` lives. Empty unless it has a file. That may be
  // closed by any later call, so that slow readers cannot keep copies alive.
  std::weak_ptr<const Descriptor> file_for(std::string_view body, const std::shared_ptr<const void>& owner);

  static constexpr size_t least_bytes = 32 * base::kib;
  static constexpr size_t most_bytes = 4 * base::mib;
  static constexpr size_t most_bytes_in_all = 16 * base::mib;

 private:
  // Making a file costs about as much as a few sendings.
  static constexpr int hot = 16;

  struct Place {
    std::weak_ptr<const void> owner;
    std::string_view body;
    int lead = 0;  // Its sendings, less those of others that wanted its place or its room. Up to `hot`.
    std::shared_ptr<const Descriptor> file;
  };

  bool make_room(size_t bytes);

  std::array<Place, 31> places_;
  size_t next_to_wear_ = 0;
};

}  // namespace stockade::net
