#include "net/inbox.h"

#include <vector>

#include "base/text.h"

namespace stockade::net {

Inbox::Fill Inbox::fill(Socket& socket) {
  if (!socket.may_read()) return Fill::nothing_yet;
  thread_local std::vector<char> lent(128 * base::kib);
  park();
  const std::optional<size_t> count = socket.read(lent);
  if (!count) return Fill::ended;
  if (*count == 0) return Fill::nothing_yet;
  if (unread_.empty()) {
    unread_ = {lent.data(), *count};
    borrowed_ = true;
  } else {
    kept_.erase(0, kept_.size() - unread_.size());
    unread_ = kept_.append(lent.data(), *count);
  }
  return Fill::grew;
}

void Inbox::park() {
  if (unread_.empty()) {
    if (!kept_.empty()) std::string().swap(kept_);
  } else if (borrowed_) {
    unread_ = kept_.assign(unread_);
  }
  borrowed_ = false;
}

}  // namespace stockade::net
