#pragma once

#include <cstdint>
#include <string>

#include "base/http.h"

namespace stockade::wire {

// What a request's conditions and Range make of a whole response (RFC 9110 sections 13 and 14).
struct Selection {
  enum class Kind { whole, not_modified, range, unsatisfiable };

  Kind kind = Kind::whole;
  uint64_t offset = 0;
  uint64_t length = 0;
};

// One of the headers that select() answers.
bool is_selecting_header(std::string_view name);
bool has_selecting_header(base::Headers request);

// `size` is the body's. Several ranges at once get the whole, which the RFC allows.
Selection select(const base::RequestHead& request, int status, base::Headers response, uint64_t size);

// The header lines of a 304 that stands for `response`.
std::string not_modified_lines(base::Headers response);

// The header lines that ask whether `stored` is still current.
std::string revalidation_lines(base::Headers stored);

// `stored`, updated by a 304 (RFC 9111 section 3.2). The views are those of the arguments.
std::vector<base::Header> freshened(base::Headers stored, base::Headers not_modified);

}  // namespace stockade::wire
