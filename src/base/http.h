#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace stockade::base {

struct Header {
  std::string_view name;
  std::string_view value;
};

// In the order received; a name may repeat.
using Headers = std::span<const Header>;

// The first value under `name`, in any letter case.
inline std::optional<std::string_view> find_header(Headers headers, std::string_view name) {
  for (const Header& header : headers) {
    if (iequals(header.name, name)) return header.value;
  }
  return std::nullopt;
}

// Every value under `name`, joined as one list.
std::optional<std::string> joined_header(Headers headers, std::string_view name);

// Whether the comma-separated lists under `name` hold `token`, in any letter case.
bool header_has_token(Headers headers, std::string_view name, std::string_view token);

// Appends "name: value\r\n". `value` must hold no CR or LF.
inline void append_header(std::string& lines, std::string_view name, std::string_view value) {
  append(lines, name, ": ", value, "\r\n");
}

// Headers that own their bytes. Move-only, and a move keeps the views valid.
class HeaderBlock {
 public:
  HeaderBlock() = default;
  explicit HeaderBlock(Headers headers);
  HeaderBlock(HeaderBlock&&) = default;
  HeaderBlock& operator=(HeaderBlock&&) = default;

  operator Headers() const { return headers_; }

  // As they go on the wire.
  std::string_view lines() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
  std::vector<Header> headers_;
};

// Views into a buffer that somebody else owns.
struct RequestHead {
  std::string_view method;
  std::string_view target;  // Path and query, still encoded.
  Headers headers;

  std::string_view path() const { return target.substr(0, target.find('?')); }
  std::string_view query() const { return target.substr(std::min(path().size() + 1, target.size())); }
  std::optional<std::string_view> header(std::string_view name) const { return find_header(headers, name); }
};

}  // namespace stockade::base
