#include "base/file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/text.h"

namespace stockade::base {

Result<std::string> read_file(const std::string& path, size_t limit) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::array<char, 16 * kib> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > limit) return fail("{} is larger than {}", printable(path), format_bytes(limit));
  }
  if (file && std::ferror(file.get()) == 0) return bytes;
  const std::string cause = describe_errno(errno);
  return fail("cannot read {}: {}", printable(path), cause);
}

Result<> write_file(const std::string& path, std::string_view bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wbe"), std::fclose);
  if (file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0)
    return {};
  const std::string cause = describe_errno(errno);
  return fail("cannot write {}: {}", printable(path), cause);
}

}  // namespace stockade::base
