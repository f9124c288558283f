#include "common/options.h"

#include <cstdlib>

namespace stockade::bench {

void give_up(std::string_view problem, std::string_view evidence) {
  fmt::print(stderr, "{}: {}\n", problem, base::printable(evidence.substr(0, 600)));
  std::_Exit(1);
}

std::string_view Options::text(std::string_view name, std::string_view fallback) const {
  for (std::string_view argument : arguments_) {
    if (argument.contains('=') && base::take_until(argument, '=') == name) return argument;
  }
  return fallback;
}

}  // namespace stockade::bench
