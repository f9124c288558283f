#include "base/http.h"

namespace stockade::base {

std::optional<std::string> joined_header(Headers headers, std::string_view name) {
  std::optional<std::string> joined;
  for (const Header& header : headers) {
    if (!iequals(header.name, name)) continue;
    if (joined) {
      append(*joined, ", ", header.value);
    } else {
      joined = header.value;
    }
  }
  return joined;
}

bool header_has_token(Headers headers, std::string_view name, std::string_view token) {
  for (const Header& header : headers) {
    if (!iequals(header.name, name)) continue;
    for (std::string_view rest = header.value; !rest.empty();) {
      if (iequals(trim(take_until(rest, ',')), token)) return true;
    }
  }
  return false;
}

HeaderBlock::HeaderBlock(Headers headers) {
  size_t size = 0;
  for (const Header& header : headers) size += header.name.size() + header.value.size() + 4;
  bytes_.resize(size);
  headers_.reserve(headers.size());
  char* end = bytes_.data();
  const auto keep = [&](std::string_view text, std::string_view ending) {
    const std::string_view kept(end, text.size());
    end += text.copy(end, text.size());
    end += ending.copy(end, ending.size());
    return kept;
  };
  for (const Header& header : headers)
    headers_.push_back({keep(header.name, ": "), keep(header.value, "\r\n")});
}

}  // namespace stockade::base
