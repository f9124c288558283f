#include "base/error.h"

#include <cstdlib>
#include <system_error>

namespace stockade::base {

std::string describe_errno(int number) { return std::generic_category().message(number); }

void abort_with(const char* broken, std::source_location where) {
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", where.file_name(), where.line(), broken);
  std::abort();
}

}  // namespace stockade::base
