#pragma once

#include <string>
#include <string_view>

namespace stockade::drain {

// Another program's error text as one log line of bounded length. These become "[redacted]": the value of a
// field or option whose name suggests a secret, the password of a URL, and any word that looks like a key or
// a token.
std::string redact_error_text(std::string_view text);

}  // namespace stockade::drain
