#include "wire/cache/cache_control.h"

namespace stockade::wire {
namespace {

void read_directive(std::string_view directive, CacheControl& control) {
  const std::string_view name = base::trim(base::take_until(directive, '='));
  const auto is = [&](std::string_view known) { return base::iequals(name, known); };
  const auto read_seconds = [&](std::optional<base::Duration>& field) {
    const bool quoted = directive.size() >= 2 && directive.starts_with('"') && directive.ends_with('"');
    const auto seconds = parse_delta_seconds(quoted ? directive.substr(1, directive.size() - 2) : directive);
    field = std::min(seconds.value_or(0s), field.value_or(base::Duration::max()));
  };
  if (is("max-age")) read_seconds(control.max_age);
  if (is("s-maxage")) read_seconds(control.s_maxage);
  if (is("stale-while-revalidate")) read_seconds(control.stale_while_revalidate);
  if (is("stale-if-error")) read_seconds(control.stale_if_error);
  control.is_private |= is("private");
  control.no_cache |= is("no-cache");
  control.no_store |= is("no-store");
  control.is_public |= is("public");
  control.must_revalidate |= is("must-revalidate") || is("proxy-revalidate");
  control.must_understand |= is("must-understand");
}

}  // namespace

std::string_view take_list_member(std::string_view& rest) {
  size_t end = 0;
  for (bool quoted = false; end < rest.size() && (quoted || rest[end] != ','); ++end) {
    if (rest[end] == '"') quoted = !quoted;
    if (rest[end] == '\\' && quoted) ++end;
  }
  const std::string_view member = rest.substr(0, end);
  rest.remove_prefix(std::min(end + 1, rest.size()));
  return base::trim(member);
}

std::optional<base::Duration> parse_delta_seconds(std::string_view text) {
  constexpr uint64_t most = uint64_t{1} << 31;
  if (text.empty() || !std::ranges::all_of(text, base::is_digit)) return std::nullopt;
  return std::chrono::seconds(std::min(base::parse_number<uint64_t>(text).value_or(most), most));
}

CacheControl parse_cache_control(base::Headers headers, std::string_view name) {
  CacheControl control;
  for (const base::Header& header : headers) {
    if (!base::iequals(header.name, name)) continue;
    for (std::string_view rest = header.value; !rest.empty();)
      read_directive(take_list_member(rest), control);
  }
  return control;
}

}  // namespace stockade::wire
