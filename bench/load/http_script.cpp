#include "load/http_script.h"

#include <cmath>

namespace stockade::bench {
namespace {

// {key} becomes the key, and {ip} an address that stands for it.
void expand(std::string& out, std::string_view pattern, uint64_t key) {
  out.clear();
  while (true) {
    const size_t brace = std::min(pattern.find('{'), pattern.size());
    out += pattern.substr(0, brace);
    pattern.remove_prefix(brace);
    if (pattern.empty()) return;
    if (pattern.starts_with("{key}")) {
      base::append_number(out, key);
      base::take_until(pattern, '}');
    } else if (pattern.starts_with("{ip}")) {
      out += fmt::format("10.{}.{}.{}", (key >> 16) & 255, (key >> 8) & 255, key & 255);
      base::take_until(pattern, '}');
    } else {
      out += '{';
      pattern.remove_prefix(1);
    }
  }
}

}  // namespace

HttpScript::HttpScript(const Options& options)
    : head_(fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\n{}", options.text("method", "GET"),
                        options.text("target", "/"), options.text("headers"))),
      body_(options.text("body")),
      expected_text_(options.text("expect")),
      expected_bytes_(options.number("expect_bytes")),
      order_(options.text("order", "sequence")),
      first_key_(options.number("first_key", 1)),
      key_count_(options.number("keys", uint64_t{1} << 40)),
      random_(options.number("seed")) {}

uint64_t HttpScript::next_key() {
  if (order_ == "sequence") return first_key_ + drawn_++ % key_count_;
  if (order_ == "uniform") return first_key_ + random_.below(key_count_);
  if (order_ != "zipf") give_up("the order must be sequence, uniform or zipf", order_);
  // Rank r comes with a chance of log(1 + 1/r) / log(keys + 1), which tends to Zipf's with exponent 1.
  const double rank = std::pow(static_cast<double>(key_count_ + 1), random_.fraction());
  return first_key_ + static_cast<uint64_t>(rank) - 1;
}

std::string_view HttpScript::request(uint64_t key) {
  expand(request_, head_, key);
  expand(scratch_, body_, key);
  if (!scratch_.empty()) base::append(request_, "Content-Length: ", std::to_string(scratch_.size()), "\r\n");
  base::append(request_, "\r\n", scratch_);
  return request_;
}

void HttpScript::check(const HttpReply& reply, uint64_t key) {
  if (reply.status / 100 != 2) return;
  if (expected_bytes_ != 0 && reply.body.size() != expected_bytes_) {
    give_up(fmt::format("a body has {} bytes, not {}", reply.body.size(), expected_bytes_), reply.body);
  }
  expand(scratch_, expected_text_, key);
  if (!reply.body.contains(scratch_)) give_up("a body lacks " + scratch_, reply.body);
}

}  // namespace stockade::bench
