#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/text.h"

namespace stockade::base {

// A fixed set of lower-case names, to look header names up in. One bit, for a length and a first letter,
// rules out nearly every name that is not there.
template <size_t Count>
class NameSet {
 public:
  template <class... Names>
  constexpr explicit NameSet(const Names&... names) : names_{names...} {
    for (const std::string_view name : names_) initials_by_length_[name.size() % 32] |= initial_bit(name);
  }

  constexpr bool contains(std::string_view name) const {
    if (name.empty() || (initials_by_length_[name.size() % 32] & initial_bit(name)) == 0) return false;
    return std::ranges::any_of(names_, [&](std::string_view known) { return iequals(name, known); });
  }

 private:
  static constexpr uint32_t initial_bit(std::string_view name) { return uint32_t{1} << (name.front() & 31); }

  std::array<std::string_view, Count> names_;
  std::array<uint32_t, 32> initials_by_length_{};
};

template <class... Names>
NameSet(const Names&...) -> NameSet<sizeof...(Names)>;

}  // namespace stockade::base
