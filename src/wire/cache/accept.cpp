#include "wire/cache/accept.h"

#include <utility>

namespace stockade::wire {
namespace {

constexpr unsigned gzip_bit = 1;
constexpr unsigned brotli_bit = 2;
constexpr unsigned zstd_bit = 4;
constexpr unsigned identity_bit = 8;
constexpr unsigned all_coding_bits = 15;
constexpr int max_weight = 1000;

unsigned get_coding_bit(std::string_view coding) {
  if (base::iequals(coding, "gzip")) return gzip_bit;
  if (base::iequals(coding, "br")) return brotli_bit;
  if (base::iequals(coding, "zstd")) return zstd_bit;
  return base::iequals(coding, "identity") ? identity_bit : 0;
}

// `parameters` is what follows a list member's semicolon. In thousandths; 0 if it is malformed.
int parse_weight(std::string_view parameters) {
  if (parameters.empty()) return max_weight;
  parameters = base::trim(parameters);
  if (!base::istarts_with(parameters, "q=")) return 0;
  parameters.remove_prefix(2);
  const std::string_view integer_part = base::take_until(parameters, '.');
  if (integer_part != "0") return integer_part == "1" ? max_weight : 0;
  int weight = 0;
  for (int scale = max_weight / 10; const char digit : parameters) {
    if (!base::is_digit(digit)) return 0;
    weight += (digit - '0') * std::exchange(scale, scale / 10);
  }
  return weight;
}

// RFC 9110 section 12.5.3.
std::optional<unsigned> find_accepted_codings(base::Headers request) {
  bool has_header = false;
  unsigned accepted = 0;
  unsigned refused = 0;
  unsigned unlisted = identity_bit;
  for (const base::Header& header : request) {
    if (!base::iequals(header.name, "accept-encoding")) continue;
    has_header = true;
    for (std::string_view rest = header.value; !rest.empty();) {
      std::string_view member = base::take_until(rest, ',');
      const std::string_view coding = base::trim(base::take_until(member, ';'));
      const bool is_accepted = parse_weight(member) > 0;
      if (coding == "*") unlisted = is_accepted ? all_coding_bits : 0;
      (is_accepted ? accepted : refused) |= get_coding_bit(coding);
    }
  }
  return has_header ? std::optional((accepted | unlisted) & ~refused) : std::nullopt;
}

void append_without_case_or_spaces(std::string_view text, std::string& out) {
  for (const char c : text) {
    if (c != ' ') out += base::to_lower(c);
  }
}

}  // namespace

std::optional<char> classify_accept_encoding(base::Headers request) {
  return find_accepted_codings(request).transform(
      [](unsigned codings) { return static_cast<char>('a' + codings); });
}

bool is_readable_by_class(base::Headers request, base::Headers response) {
  const auto coding = base::joined_header(response, "content-encoding");
  const auto accepted = find_accepted_codings(request);
  return !coding || !accepted || (get_coding_bit(*coding) & *accepted) != 0;
}

void append_language_ranking(std::string_view accept_language, std::string& out) {
  const size_t start = out.size();
  int previous_weight = max_weight + 1;
  for (std::string_view rest = accept_language; !rest.empty();) {
    std::string_view member = base::take_until(rest, ',');
    append_without_case_or_spaces(base::take_until(member, ';'), out);
    out += ' ';  // The verbatim form below has no space, so the two cannot be equal.
    const int weight = parse_weight(member);
    if (weight == 0 || weight >= std::exchange(previous_weight, weight)) {
      out.resize(start);
      return append_without_case_or_spaces(accept_language, out);
    }
  }
}

}  // namespace stockade::wire
