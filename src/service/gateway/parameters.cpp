#include "service/gateway/parameters.h"

#include "base/url.h"

namespace stockade::gateway {
namespace {

using backend::SqlValue;

// More than a body of the default largest size can have.
constexpr size_t max_body_members = 250'000;

base::Result<std::optional<SqlValue>> text_value(std::string_view name, std::optional<std::string> text) {
  if (!text) return base::fail("parameter {} has a malformed % escape", name);
  if (!base::is_utf8(*text)) return base::fail("parameter {} is not UTF-8", name);
  return SqlValue{SqlValue::Kind::text, std::move(*text)};
}

SqlValue json_value(const base::JsonValue& json) {
  using Type = base::JsonValue::Type;
  if (json.type == Type::null) return {};
  const auto kind = json.type == Type::string    ? SqlValue::Kind::string
                    : json.type == Type::number  ? SqlValue::Kind::number
                    : json.type == Type::boolean ? SqlValue::Kind::boolean
                                                 : SqlValue::Kind::json;
  return {kind, std::string(json.text)};
}

auto given_twice(std::string_view name) {
  return base::fail("parameter {} is given twice, with different values", name);
}

}  // namespace

base::Result<> check_parameter_name(std::string_view name) {
  std::string_view field = name;
  const std::string_view source = base::take_until(field, '.');
  const bool has_known_source =
      name == "key.name" || ((source == "header" || source == "query") && !field.empty());
  if (has_known_source || name.find_first_of(".:") == std::string_view::npos) return {};
  return base::fail(
      R"("{0}" has an unknown source; use "header.NAME", "key.name", or "query.{0}" for a value that the client chooses)",
      name);
}

base::Result<SqlValue> Parameters::get(std::string_view name) {
  Found found = find(name);
  if (!found) return std::unexpected(found.error());
  if (!*found) return base::fail("parameter {} is missing", name);
  return std::move(**found);
}

PathPattern::Values Parameters::as_path_values() {
  return [this](std::string_view name) -> std::optional<std::string> {
    auto value = get(name);
    if (!value || value->kind == SqlValue::Kind::null) return std::nullopt;
    return std::move(value->text);
  };
}

Parameters::Found Parameters::find(std::string_view name) {
  const net::Request& request = client_.request();
  if (name == "key.name") return client_.key_name.empty() ? Found() : text_value(name, client_.key_name);
  if (constexpr std::string_view prefix = "header."; name.starts_with(prefix)) {
    std::optional<std::string_view> value;
    for (const base::Header& header : request.headers) {
      if (!base::iequals(header.name, name.substr(prefix.size()))) continue;
      if (value && value != header.value) return given_twice(name);
      value = header.value;
    }
    return value ? text_value(name, std::string(*value)) : Found();
  }
  if (constexpr std::string_view prefix = "query."; name.starts_with(prefix))
    return from_query(name.substr(prefix.size()));
  if (const auto segment = pattern_.capture(request.path(), name))
    return text_value(name, base::percent_decode(*segment));
  Found found = from_query(name);
  return found && !request.body.empty() ? from_body(name, std::move(*found)) : found;
}

Parameters::Found Parameters::from_query(std::string_view name) const {
  Found found;
  for (std::string_view rest = client_.request().query(); !rest.empty();) {
    std::string_view pair = base::take_until(rest, '&');
    if (base::percent_decode(base::take_until(pair, '='), base::Plus::is_space) != name) continue;
    Found next = text_value(name, base::percent_decode(pair, base::Plus::is_space));
    if (!next) return next;
    if (*found && *found != *next) return given_twice(name);
    found = std::move(next);
  }
  return found;
}

Parameters::Found Parameters::from_body(std::string_view name, std::optional<SqlValue> found) {
  thread_local base::JsonReader reader;
  const std::string_view body = client_.request().body;
  if (!body_ && body.size() > max_body_)
    body_ = base::fail("it is larger than {}", base::format_bytes(max_body_));
  if (!body_) body_ = reader.read(body, 1, max_body_members);
  const bool is_object = *body_ && (*body_)->type == base::JsonValue::Type::object;
  // A body need not be JSON if nothing is wanted from it.
  if (!is_object && found) return found;
  if (!is_object) {
    return base::fail("parameter {} is missing, and the body is not a JSON object{}", name,
                      *body_ ? "" : ": " + body_->error().message);
  }
  for (const base::JsonValue& member : (*body_)->children) {
    if (member.key != name) continue;
    SqlValue next = json_value(member);
    const auto is_null = [](const SqlValue& value) { return value.kind == SqlValue::Kind::null; };
    if (found && (found->text != next.text || is_null(*found) != is_null(next))) return given_twice(name);
    found = std::move(next);
  }
  return found;
}

}  // namespace stockade::gateway
