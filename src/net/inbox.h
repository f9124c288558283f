#pragma once

#include <string>
#include <string_view>

#include "net/socket.h"

namespace stockade::net {

// Bytes read from a socket and not yet consumed. They land in a buffer that the thread lends to one inbox at
// a time, so an idle connection holds none. Call fill() only at the top of an event, never from inside
// another connection's callback, and park() before returning to the loop.
class Inbox {
 public:
  enum class Fill { grew, nothing_yet, ended };

  Fill fill(Socket& socket);
  void park();

  std::string_view bytes() const { return unread_; }
  void consume(size_t count) { unread_.remove_prefix(count); }
  void clear() { unread_ = {}; }

 private:
  std::string_view unread_;
  std::string kept_;
  bool borrowed_ = false;
};

}  // namespace stockade::net
