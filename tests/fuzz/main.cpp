// libFuzzer's entry points. FUZZ_TARGET names the target, whose seeds are written to a folder of that name in
// the current one. Without it, the names are listed.

#include <sys/stat.h>

#include <cstdlib>

#include "base/file.h"
#include "fuzz/targets.h"

namespace {
const stockade::fuzz::Target* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  using namespace stockade;
  const char* name = std::getenv("FUZZ_TARGET");
  for (const fuzz::Target* target : fuzz::all_targets()) {
    if (name == nullptr) fmt::print("{}\n", target->name);
    if (name != nullptr && target->name == name) chosen = target;
  }
  if (name == nullptr) std::exit(0);
  if (chosen == nullptr) {
    fmt::print(stderr, "there is no fuzz target named {}\n", name);
    std::exit(2);
  }
  ::mkdir(name, 0777);
  for (size_t number = 0; const std::string& seed : chosen->seeds()) {
    base::write_file(fmt::format("{}/seed-{}", name, ++number), seed).value();
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  chosen->run({bytes, size});
  return 0;
}
