#pragma once

#include <zlib.h>

#include <optional>
#include <string>
#include <string_view>

namespace stockade::net {

// Decompresses a gzip or zlib stream in pieces of bounded size, whatever its compression ratio.
class Inflater {
 public:
  Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Copies `compressed`. Call it only while has_output() is false.
  void set_input(std::string_view compressed);
  bool has_output() const { return has_output_; }
  // The next piece, which may be empty and is valid until the next call. Nothing if the stream is corrupt.
  std::optional<std::string_view> read_output();
  // Whether the input so far ends at the end of a stream.
  bool is_complete() const { return is_complete_; }

 private:
  z_stream stream_{};
  std::string input_;
  std::string output_;
  bool has_output_ = false;
  bool is_complete_ = true;
};

}  // namespace stockade::net
