#include "net/http_parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include <cstring>

#include "net/response_syntax.h"

namespace stockade::net {
namespace {

namespace http = boost::beast::http;
using ErrorCode = boost::beast::error_code;
using Text = boost::beast::string_view;

constexpr size_t max_header_count = 256;

// What the callbacks saw, beyond the head itself.
struct Findings {
  std::string_view piece;
  size_t host_count = 0;
  size_t host_index = 0;
  std::optional<std::string_view> transfer_encoding;
  std::optional<ParseError> error;
};

template <bool IsRequest>
class Engine final : public http::basic_parser<IsRequest> {
 public:
  Engine(ParsedHead& head, Findings& findings) : head_(head), findings_(findings) {
    this->body_limit(boost::none);
    this->header_limit(UINT32_MAX);
  }

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, ErrorCode&) override {
    head_.method = method;
    head_.target = target;
    head_.http11 = version == 11;
  }

  void on_response_impl(int status, Text, int version, ErrorCode&) override {
    head_.status = status;
    head_.http11 = version == 11;
  }

  void on_field_impl(http::field field, Text name, Text value, ErrorCode& error) override {
    const bool frames = field == http::field::transfer_encoding || field == http::field::content_length;
    if (in_body_ && !frames) return;
    if (in_body_) {
      findings_.error = {400, "a trailer may not frame the message"};
    } else if (is_folded(name, value)) {
      findings_.error = {400, "a header is folded over several lines"};
    } else if (head_.headers.size() == max_header_count) {
      findings_.error = {431, "there are more than 256 headers"};
    }
    if (findings_.error) error = http::error::bad_field;

    if (field == http::field::host) {
      ++findings_.host_count;
      findings_.host_index = head_.headers.size();
    }
    if (field == http::field::expect) head_.expects = true;
    if (field == http::field::transfer_encoding) {
      findings_.transfer_encoding =
          findings_.transfer_encoding ? std::string_view() : std::string_view(value);
    }
    head_.headers.emplace_back(name, value);
  }

  // Beast skips a fold that comes before the value, and joins any other in a buffer of its own.
  bool is_folded(std::string_view name, std::string_view value) const {
    if (value.empty()) {
      const std::string_view rest(name.end(), head_.bytes.end());
      const char next_line = rest[rest.find('\n') + 1];
      return next_line == ' ' || next_line == '\t';
    }
    if (value.begin() < name.end() || value.begin() > head_.bytes.end()) return true;
    return value.begin() - name.end() > 2 && std::string_view(name.end(), value.begin()).contains('\n');
  }

  void on_header_impl(ErrorCode&) override {
    in_body_ = true;
    head_.keep_alive = this->keep_alive();
    if (const auto length = this->content_length()) head_.content_length = *length;
  }

  size_t on_body_impl(Text body, ErrorCode&) override {
    findings_.piece = body;
    return body.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text body, ErrorCode& error) override {
    return on_body_impl(body, error);
  }
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, Text, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}

  ParsedHead& head_;
  Findings& findings_;
  bool in_body_ = false;
};

ParseError explain(const ErrorCode& error) {
  switch (static_cast<http::error>(error.value())) {
    case http::error::bad_method:
    case http::error::bad_target:
    case http::error::bad_version:
    case http::error::bad_status:
    case http::error::bad_reason:
      return {400, "the first line is not HTTP/1.0 or HTTP/1.1"};
    case http::error::bad_content_length:
    case http::error::multiple_content_length:
    case http::error::bad_transfer_encoding:
      return {400, "Content-Length and Transfer-Encoding do not give the body one length"};
    case http::error::bad_chunk:
    case http::error::bad_chunk_extension:
      return {400, "a chunk is malformed"};
    default:
      return {400, "a header line is malformed"};
  }
}

bool is_host(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return base::is_letter(c) || base::is_digit(c) || c == ':' || c == '.' ||
           std::string_view("-_~[]%").contains(c);
  });
}

}  // namespace

struct HttpParser::Engines {
  std::optional<Engine<true>> request;
  std::optional<Engine<false>> response;
  Findings findings;
  NormalizedHead normalized_head;
  std::optional<ChunkDecoder> response_chunks;

  std::expected<size_t, ParseError> put(std::string_view input) {
    ErrorCode error;
    const boost::asio::const_buffer buffer(input.begin(), input.size());
    const size_t consumed = request ? request->put(buffer, error) : response->put(buffer, error);
    if (error && error != http::error::need_more)
      return std::unexpected(findings.error.value_or(explain(error)));
    return consumed;
  }
};

HttpParser::HttpParser() : engines_(std::make_unique<Engines>()) {}
HttpParser::~HttpParser() = default;

std::expected<size_t, ParseError> HttpParser::parse_head(Expect expect, std::string_view input,
                                                         size_t searched, size_t max_bytes) {
  const std::string_view bounded = input.substr(0, max_bytes);
  const auto size = expect == Expect::request ? parse_request_head(bounded, searched)
                                              : parse_response_head(expect, bounded, searched);
  if (size == 0 && input.size() >= max_bytes)
    return std::unexpected(ParseError{431, "the head is larger than max_header_size"});
  return size;
}

std::expected<size_t, ParseError> HttpParser::parse_strict_head(Expect expect, std::string_view input) {
  head_.headers.clear();
  head_ = {.bytes = input, .headers = std::move(head_.headers)};
  Engines& engines = *engines_;
  engines.findings = {};
  engines.response_chunks.reset();
  if (expect == Expect::request) {
    engines.request.emplace(head_, engines.findings);
  } else {
    engines.request.reset();
    engines.response.emplace(head_, engines.findings).skip(expect == Expect::response_to_head);
  }
  const auto size = engines.put(input);
  if (!size) return size;
  if (!(engines.request ? engines.request->is_header_done() : engines.response->is_header_done())) return 0;
  head_.bytes = input.substr(0, *size);
  if (engines.findings.transfer_encoding && head_.content_length) {
    return std::unexpected(explain(http::error::bad_transfer_encoding));
  }
  return size;
}

std::expected<size_t, ParseError> HttpParser::parse_request_head(std::string_view input, size_t searched) {
  // Nearly every head arrives whole, and is parsed with no search for its end.
  if (searched > 0 &&
      input.find("\r\n\r\n", searched - std::min<size_t>(searched, 3)) == std::string_view::npos)
    return 0;
  const auto size = parse_strict_head(Expect::request, input);
  if (!size || *size == 0) return size;
  if (const auto error = check_request()) return std::unexpected(*error);
  return size;
}

std::expected<size_t, ParseError> HttpParser::parse_response_head(Expect expect, std::string_view input,
                                                                  size_t searched) {
  const auto size = find_response_head(input, searched);
  if (!size || *size == 0) return size;
  Engines& engines = *engines_;
  const std::string_view head = input.substr(0, *size);
  if (parse_strict_head(expect, head) != head.size() ||
      !base::iequals(engines.findings.transfer_encoding.value_or("chunked"), "chunked")) {
    auto normalized = normalize_response_head(head);
    if (!normalized) return std::unexpected(normalized.error());
    engines.normalized_head = std::move(*normalized);
    const auto parsed = parse_strict_head(expect, engines.normalized_head.bytes);
    if (!parsed) return parsed;
    if (*parsed != engines.normalized_head.bytes.size())
      return std::unexpected(explain(http::error::bad_field));
    head_.is_compressed = engines.normalized_head.is_compressed;
    if (head_.is_compressed && head_.content_length)
      return std::unexpected(explain(http::error::bad_transfer_encoding));
  }
  if (engines.response->chunked() && !engines.response->is_done()) engines.response_chunks.emplace();
  return size;
}

std::optional<ParseError> HttpParser::check_request() {
  const Findings& findings = engines_->findings;
  if (findings.transfer_encoding &&
      !(head_.http11 && base::iequals(*findings.transfer_encoding, "chunked"))) {
    return ParseError{400, "the only Transfer-Encoding understood is HTTP/1.1's chunked"};
  }
  if (findings.host_count > 1 || (findings.host_count == 0 && head_.http11)) {
    return ParseError{400, "a request needs exactly one Host header"};
  }
  if (head_.method == "CONNECT") return ParseError{501, "CONNECT is not supported"};
  if (base::istarts_with(head_.target, "http://") || base::istarts_with(head_.target, "https://")) {
    // RFC 9112 section 3.2.2: an absolute target's authority overrides Host.
    const std::string_view rest = head_.target.substr(head_.target.find("//") + 2);
    const size_t path_start = std::min(rest.find('/'), rest.size());
    head_.target = path_start == rest.size() ? "/" : rest.substr(path_start);
    if (findings.host_count == 1) head_.headers[findings.host_index].value = rest.substr(0, path_start);
  }
  if (!head_.target.starts_with('/') && !(head_.target == "*" && head_.method == "OPTIONS")) {
    return ParseError{400, "the request target is not a path"};
  }
  if (findings.host_count == 1 && !is_host(head_.headers[findings.host_index].value)) {
    return ParseError{400, "the Host header is not a host and port"};
  }
  return std::nullopt;
}

std::expected<HttpParser::Piece, ParseError> HttpParser::parse_body(std::string_view input) {
  if (input.empty()) return Piece{};
  if (engines_->response_chunks) return engines_->response_chunks->parse(input);
  engines_->findings.piece = {};
  const auto consumed = engines_->put(input);
  if (!consumed) return std::unexpected(consumed.error());
  if (*consumed == 0 && input.size() > max_chunk_line)
    return std::unexpected(explain(http::error::bad_chunk));
  return Piece{*consumed, engines_->findings.piece};
}

bool HttpParser::done() const {
  if (engines_->response_chunks) return engines_->response_chunks->is_done();
  return engines_->request ? engines_->request->is_done() : engines_->response->is_done();
}

bool HttpParser::ends_at_close() const { return !engines_->request && engines_->response->need_eof(); }

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(status);
  return known == http::status::unknown ? "Unknown" : std::string_view(http::obsolete_reason(known));
}

}  // namespace stockade::net
