#include "net/pinned_request.h"

namespace stockade::net {

void PinnedRequest::pin(Request& request, std::string_view head) {
  const std::string_view bytes(head.begin(), head.size() + request.body.size());
  bytes_.assign_range(bytes);
  const auto move = [&](std::string_view& view) {
    if (view.begin() >= bytes.begin() && view.begin() < bytes.end()) {
      view = {&bytes_[view.begin() - bytes.begin()], view.size()};
    }
  };
  headers_.assign_range(request.headers);
  for (base::Header& header : headers_) {
    move(header.name);
    move(header.value);
  }
  request.headers = headers_;
  move(request.method);
  move(request.target);
  move(request.body);
}

void PinnedRequest::drop_header_list(Request& request) {
  // Under an absolute target, Host's value is not the one on its line.
  if (bytes_[request.method.size() + 1] != '/') return;
  request.headers = {};
  headers_ = std::vector<base::Header>();
}

// The parser has vouched for these lines: each has a colon and ends in CRLF, and none is folded.
void PinnedRequest::list_headers(Request& request) {
  thread_local std::vector<base::Header> found;
  found.clear();
  std::string_view rest(bytes_.data(), bytes_.size());
  base::take_until(rest, '\n');
  while (!rest.starts_with('\r')) {
    std::string_view line = base::take_until(rest, '\r');
    base::take_until(rest, '\n');
    const std::string_view name = base::take_until(line, ':');
    found.push_back({name, base::trim(line)});
  }
  request.headers = headers_ = found;
}

}  // namespace stockade::net
