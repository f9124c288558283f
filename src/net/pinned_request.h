#pragma once

#include <string_view>
#include <vector>

#include "net/exchange.h"

namespace stockade::net {

// The bytes of a request that outlives the buffer it was read into, in as little memory as holds them.
class PinnedRequest {
 public:
  bool empty() const { return bytes_.empty(); }
  size_t get_size() const { return bytes_.size() + headers_.size() * sizeof(base::Header); }

  // Copies `head` and any body that follows it, and points `request` at the copy.
  void pin(Request& request, std::string_view head);

  // The list of a browser's headers is nearly as large as their text, and can be made again from it.
  void drop_header_list(Request& request);
  void restore_header_list(Request& request) {
    if (!empty() && headers_.empty()) list_headers(request);
  }

 private:
  void list_headers(Request& request);

  std::vector<char> bytes_;
  std::vector<base::Header> headers_;
};

}  // namespace stockade::net
