#include "base/json_reader.h"

#include <simdjson.h>

#include "base/text.h"

namespace stockade::base {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr size_t usual_members = 4;

// The parser checks a number only when it converts it, and converting would lose digits.
bool is_json_number(std::string_view text) {
  const auto skip_one_of = [&](std::string_view characters) {
    const bool found = !text.empty() && characters.contains(text.front());
    text.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto skip_digits = [&] {
    const size_t before = text.size();
    while (!text.empty() && is_digit(text.front())) text.remove_prefix(1);
    return text.size() < before;
  };
  skip_one_of("-");
  if (!skip_one_of("0") && !skip_digits()) return false;
  if (skip_one_of(".") && !skip_digits()) return false;
  if (skip_one_of("eE")) {
    skip_one_of("+-");
    if (!skip_digits()) return false;
  }
  return text.empty();
}

// Throws simdjson_error. `room` is how many more children may be kept.
void read_json_value(ondemand::value from, JsonValue& value, size_t levels, size_t depth, size_t& room) {
  using enum JsonValue::Type;
  if (depth > JsonReader::max_depth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  value.raw = value.text = trim(from.raw_json_token());
  const char* end = value.raw.data() + 1;
  const auto add_child = [&](std::string_view key, ondemand::value inner) {
    const bool kept = depth < levels;
    if (kept && room-- == 0) throw simdjson::simdjson_error(simdjson::CAPACITY);
    if (kept && value.type == object && value.children.empty()) value.children.reserve(usual_members);
    JsonValue dropped;
    JsonValue& child = kept ? value.children.emplace_back() : dropped;
    child.key = key;
    read_json_value(inner, child, levels, depth + 1, room);
    end = child.raw.data() + child.raw.size();
  };

  if (value.raw == "{") {
    value.type = object;
    for (ondemand::field field : from.get_object()) {
      const std::string_view key = field.unescaped_key();
      add_child(key, field.value());
    }
  } else if (value.raw == "[") {
    value.type = array;
    for (ondemand::value element : from.get_array()) add_child({}, element);
  } else if (value.raw.starts_with('"')) {
    value.type = string;
    value.text = from.get_string();
  } else if (value.raw == "true" || value.raw == "false") {
    value.type = boolean;
  } else if (is_json_number(value.raw)) {
    value.type = number;
  } else if (value.raw != "null") {
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }

  if (value.type == object || value.type == array) {
    while (*end != '}' && *end != ']') ++end;  // Only blanks lie between the last child and the bracket.
    value.raw = value.text = {value.raw.begin(), end + 1};
  }
}

}  // namespace

const JsonValue& JsonValue::operator[](std::string_view name) const {
  static const JsonValue absent;
  const auto found = std::ranges::find(children, name, &JsonValue::key);
  return found == children.end() ? absent : *found;
}

struct JsonReader::State {
  ondemand::parser parser;
  std::string padded;
};

JsonReader::JsonReader() : state_(std::make_unique<State>()) {}
JsonReader::~JsonReader() = default;

Result<JsonValue> JsonReader::read(std::string_view json, size_t levels, size_t max_children) {
  json = trim(json);
  if (json.empty()) return fail("not valid JSON: it is empty");
  // Inside brackets, a lone scalar is a value like any other. Unbalanced text runs into the spare ones, of
  // both kinds, and fails there rather than past the end.
  std::string& padded = state_->padded;
  padded.clear();
  append(padded, '[', json, "]}]");
  const size_t size = padded.size();
  padded.append(simdjson::SIMDJSON_PADDING, ' ');
  try {
    ondemand::document document = state_->parser.iterate(padded.data(), size, padded.size());
    for (ondemand::value top : document.get_array()) {
      size_t room = max_children;
      JsonValue value;
      read_json_value(top, value, levels, 0, room);
      if (value.raw.size() == json.size()) return value;
      break;
    }
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::DEPTH_ERROR) return fail("JSON nested more than {} deep", max_depth);
    if (error.error() == simdjson::CAPACITY) return fail("JSON with more than {} values", max_children);
    if (error.error() == simdjson::UTF8_ERROR) return fail("not valid JSON: it is not UTF-8");
  }
  return fail("not valid JSON");
}

}  // namespace stockade::base
