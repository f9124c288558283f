#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stockade::base {

// Digests are raw bytes.
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);

// Takes a time that tells nothing about where the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace stockade::base
