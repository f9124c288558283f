#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json_reader.h"

namespace stockade::app {

// Splits JSON Lines as the bytes arrive. It takes any line ending, blank lines and byte-order marks, and
// holds no more than one line beyond what it is fed.
class JsonLines {
 public:
  struct Line {
    uint64_t number = 0;
    base::Result<std::string> json;
    std::string group;
  };

  // If there is a `group_key`, every line must have it.
  JsonLines(size_t max_line_bytes, std::string group_key);

  // The lines that `bytes` complete. Feed it nothing at the end of the input.
  std::vector<Line> feed(std::string_view bytes);

 private:
  void end_line(std::vector<Line>& lines);
  base::Result<std::string> examine(std::string_view text, std::string& group);

  const size_t max_line_bytes_;
  const std::string group_key_;
  base::JsonReader reader_;
  std::string partial_;
  uint64_t number_ = 0;
  bool after_carriage_return_ = false;
};

}  // namespace stockade::app
