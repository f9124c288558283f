#include "wire/cache/conditional.h"

#include "base/http_date.h"
#include "base/name_set.h"
#include "wire/cache/cache_control.h"

namespace stockade::wire {
namespace {

std::string_view without_weak_mark(std::string_view tag) {
  return tag.starts_with("W/") ? tag.substr(2) : tag;
}

bool is_not_modified(base::Headers request, base::Headers response) {
  if (const auto tags = base::joined_header(request, "if-none-match")) {
    const auto current = base::find_header(response, "etag");
    for (std::string_view rest = *tags; !rest.empty();) {
      const std::string_view tag = take_list_member(rest);
      if (tag == "*" || (current && without_weak_mark(tag) == without_weak_mark(*current))) return true;
    }
    return false;
  }
  const auto since = base::parse_http_date(base::find_header(request, "if-modified-since").value_or(""));
  const auto dated = base::find_header(response, "date").value_or("");
  const auto modified = base::parse_http_date(base::find_header(response, "last-modified").value_or(dated));
  return since && modified && *modified <= *since;
}

bool range_applies(base::Headers request, base::Headers response) {
  const auto validator = base::find_header(request, "if-range");
  if (!validator) return true;
  return validator == base::find_header(response, validator->starts_with('"') ? "etag" : "last-modified");
}

Selection select_range(std::string_view range, uint64_t size) {
  if (!base::iequals(base::take_until(range, '='), "bytes") || !range.contains('-') || size == 0) return {};
  const std::string_view first_text = base::take_until(range, '-');
  const auto first = base::parse_number<uint64_t>(first_text);
  const auto last = base::parse_number<uint64_t>(range);
  const bool is_suffix = first_text.empty() && last;
  if (!is_suffix && (!first || (!range.empty() && last < first))) return {};
  const uint64_t offset = is_suffix ? size - std::min(*last, size) : *first;
  if (offset >= size) return {Selection::Kind::unsatisfiable};
  const uint64_t end = is_suffix ? size : std::min(last.value_or(size), size - 1) + 1;
  return {Selection::Kind::range, offset, end - offset};
}

}  // namespace

bool is_selecting_header(std::string_view name) {
  static constexpr base::NameSet selecting{"if-none-match", "if-modified-since", "range", "if-range"};
  return selecting.contains(name);
}

bool has_selecting_header(base::Headers request) {
  return std::ranges::any_of(request, is_selecting_header, &base::Header::name);
}

Selection select(const base::RequestHead& request, int status, base::Headers response, uint64_t size) {
  if (status != 200 || !has_selecting_header(request.headers)) return {};
  if (is_not_modified(request.headers, response)) return {Selection::Kind::not_modified};
  const auto range = request.header("range");
  if (!range || request.method != "GET" || !range_applies(request.headers, response)) return {};
  return select_range(*range, size);
}

std::string not_modified_lines(base::Headers response) {
  static constexpr base::NameSet describing_body{"content-type", "content-encoding", "content-language"};
  std::string lines;
  for (const auto& [name, value] : response) {
    if (!describing_body.contains(name)) base::append_header(lines, name, value);
  }
  return lines;
}

std::string revalidation_lines(base::Headers stored) {
  std::string lines;
  if (const auto tag = base::find_header(stored, "etag")) base::append_header(lines, "If-None-Match", *tag);
  if (const auto date = base::find_header(stored, "last-modified"))
    base::append_header(lines, "If-Modified-Since", *date);
  return lines;
}

std::vector<base::Header> freshened(base::Headers stored, base::Headers not_modified) {
  // The stored bytes stay, so what describes them stays too.
  static constexpr base::NameSet of_the_body{"content-encoding", "content-length", "content-md5",
                                             "content-range", "etag"};
  std::vector<base::Header> updates;
  for (const base::Header& header : not_modified) {
    if (!of_the_body.contains(header.name)) updates.push_back(header);
  }
  std::vector<base::Header> merged;
  for (const base::Header& header : stored) {
    // An old Date would age a response that has just been confirmed.
    if (!base::find_header(updates, header.name) && !base::iequals(header.name, "date"))
      merged.push_back(header);
  }
  merged.append_range(updates);
  return merged;
}

}  // namespace stockade::wire
