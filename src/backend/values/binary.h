#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json_reader.h"

namespace stockade::backend {

// The bytes that `text` encodes: "\x" and hex digits, base64, or Python's "b'...'". It fails for any
// other text, and for ambiguous base64.
base::Result<std::string> decode_binary_text(std::string_view text);

// Whether `text` is valid base64 that could as well be plain text, or hex with no prefix.
bool is_ambiguous_base64(std::string_view text);

// The bytes in a JSON array of unsigned or signed numbers, or in the JSON of a Buffer or a Uint8Array. The
// children of `value` must have been read.
base::Result<std::string> decode_binary_json(const base::JsonValue& value);

}  // namespace stockade::backend
