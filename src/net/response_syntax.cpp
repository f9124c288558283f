#include "net/response_syntax.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/name_set.h"

namespace stockade::net {
namespace {

constexpr size_t max_trailer_bytes = 128 * base::kib;
constexpr ParseError not_a_status_line{400, "the first line is not HTTP/1.0 or HTTP/1.1"};
constexpr ParseError malformed_chunk{400, "a chunk is malformed"};

size_t count_leading_line_breaks(std::string_view text) {
  return std::min(text.find_first_not_of("\r\n"), text.size());
}

std::string_view take_word(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t"));
  rest = base::trim(rest.substr(word.size()));
  return word;
}

// Joins each folded line to the line before it (RFC 9112 section 5.2).
std::vector<std::string> split_field_lines(std::string_view fields) {
  std::vector<std::string> lines;
  while (!fields.empty()) {
    const std::string_view line = base::take_until(fields, '\n');
    const std::string_view text = base::trim(line);
    if (text.empty()) continue;
    if (line.front() != text.front() && !lines.empty()) {
      base::append(lines.back(), ' ', text);
    } else {
      lines.emplace_back(text);
    }
  }
  return lines;
}

// Returns false if `list` has a coding that cannot be decoded.
bool apply_transfer_codings(std::string_view list, NormalizedHead& head) {
  static constexpr base::NameSet decodable{"gzip", "x-gzip", "deflate"};
  static constexpr base::NameSet undecodable{"compress", "x-compress", "br", "zstd"};
  std::vector<std::string_view> codings;
  while (!list.empty()) {
    std::string_view element = base::take_until(list, ',');
    const std::string_view coding = base::trim(base::take_until(element, ';'));
    if (!coding.empty() && !base::iequals(coding, "identity")) codings.push_back(coding);
  }
  // An application and its server may each add the header, for one layer of chunks.
  bool is_chunked = false;
  for (; !codings.empty() && base::iequals(codings.back(), "chunked"); codings.pop_back()) is_chunked = true;
  if (is_chunked) head.bytes += "Transfer-Encoding: chunked\r\n";
  if (codings.size() != 1) return codings.empty();
  head.is_compressed = decodable.contains(codings.front());
  // A lone value that names no coding, such as "binary", is ignored, as browsers ignore it.
  return head.is_compressed || (!is_chunked && !undecodable.contains(codings.front()));
}

}  // namespace

std::expected<size_t, ParseError> find_response_head(std::string_view input, size_t searched) {
  const size_t start = count_leading_line_breaks(input);
  if (!std::string_view("HTTP/").starts_with(input.substr(start, 5)))
    return std::unexpected(not_a_status_line);
  size_t line_end = input.find('\n', std::max(start, searched - std::min<size_t>(searched, 2)));
  for (; line_end != std::string_view::npos; line_end = input.find('\n', line_end + 1)) {
    const std::string_view rest = input.substr(line_end + 1);
    if (rest.starts_with('\n')) return line_end + 2;
    if (rest.starts_with("\r\n")) return line_end + 3;
  }
  return 0;
}

std::expected<NormalizedHead, ParseError> normalize_response_head(std::string_view head) {
  head.remove_prefix(count_leading_line_breaks(head));
  std::string_view status_line = base::trim(base::take_until(head, '\n'));
  // After a bare CR, what looks like the reason phrase could be headers that forbid sharing.
  if (status_line.contains('\r')) return std::unexpected(not_a_status_line);
  const std::string_view version = take_word(status_line);
  NormalizedHead normalized;
  base::append(normalized.bytes, version, ' ', take_word(status_line), " \r\n");
  std::string codings;
  for (const std::string& line : split_field_lines(head)) {
    if (!line.contains(':')) return std::unexpected(ParseError{400, "a header line has no colon"});
    std::string_view value = line;
    const std::string_view name = base::trim(base::take_until(value, ':'));
    if (base::iequals(name, "transfer-encoding")) {
      base::append(codings, value, ',');
    } else {
      base::append(normalized.bytes, name, ':', value, "\r\n");
    }
  }
  if (!apply_transfer_codings(codings, normalized))
    return std::unexpected(ParseError{400, "Transfer-Encoding is not chunked, gzip or deflate"});
  normalized.bytes += "\r\n";
  return normalized;
}

std::expected<HttpParser::Piece, ParseError> ChunkDecoder::parse(std::string_view input) {
  if (state_ == State::data) {
    const std::string_view data = input.substr(0, remaining_bytes_);
    remaining_bytes_ -= data.size();
    if (remaining_bytes_ == 0) state_ = State::data_end;
    return HttpParser::Piece{data.size(), data};
  }
  const std::string_view line = input.substr(0, input.find('\n'));
  if (line.size() > HttpParser::max_chunk_line) return std::unexpected(malformed_chunk);
  if (line.size() == input.size()) return HttpParser::Piece{};
  if (!parse_line(line)) return std::unexpected(malformed_chunk);
  return HttpParser::Piece{.consumed = line.size() + 1};
}

// Returns whether `line` is valid in the current state.
bool ChunkDecoder::parse_line(std::string_view line) {
  const bool is_empty = line.empty() || line == "\r";
  if (state_ == State::data_end) {
    state_ = State::size_line;
    return is_empty;
  }
  if (state_ == State::trailers) {
    if (line.size() > remaining_bytes_) return false;
    remaining_bytes_ -= line.size();
    if (is_empty) state_ = State::done;
    return true;
  }
  const std::string_view digits = base::trim(base::take_until(line, ';'));
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), remaining_bytes_, 16);
  state_ = remaining_bytes_ > 0 ? State::data : State::trailers;
  if (state_ == State::trailers) remaining_bytes_ = max_trailer_bytes;
  return error == std::errc{} && end == digits.end();
}

}  // namespace stockade::net
