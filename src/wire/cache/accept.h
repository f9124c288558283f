#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/http.h"

namespace stockade::wire {

// The class of a request's Accept-Encoding, as one printable character: which of gzip, br and zstd it
// accepts, and whether it refuses identity. Nothing if the request has no such header.
std::optional<char> classify_accept_encoding(base::Headers request);

// Whether every request in the same class as `request` can decode the body of `response`.
bool is_readable_by_class(base::Headers request, base::Headers response);

// Appends an Accept-Language value. Lists that rank the same languages in the same order give the same text,
// whatever their weights.
void append_language_ranking(std::string_view accept_language, std::string& out);

}  // namespace stockade::wire
