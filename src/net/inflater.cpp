#include "net/inflater.h"

#include "base/text.h"

namespace stockade::net {

// If initialization fails, inflate() reports an error. Adding 32 to the window size accepts either wrapper.
Inflater::Inflater() : output_(64 * base::kib, '\0') { inflateInit2(&stream_, MAX_WBITS + 32); }

Inflater::~Inflater() { inflateEnd(&stream_); }

void Inflater::set_input(std::string_view compressed) {
  input_ = compressed;
  stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
  stream_.avail_in = static_cast<uInt>(input_.size());
  has_output_ = !input_.empty();
}

std::optional<std::string_view> Inflater::read_output() {
  stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
  stream_.avail_out = static_cast<uInt>(output_.size());
  const int result = inflate(&stream_, Z_NO_FLUSH);
  if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) return std::nullopt;
  is_complete_ = result == Z_STREAM_END;
  has_output_ = stream_.avail_in > 0 || (stream_.avail_out == 0 && !is_complete_);
  const std::string_view piece(output_.data(), output_.size() - stream_.avail_out);
  // A gzip file may have several members.
  if (is_complete_) inflateReset(&stream_);
  return piece;
}

}  // namespace stockade::net
