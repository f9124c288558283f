#include "service/sqs/access_policy.h"

#include "base/json_writer.h"

namespace stockade::service::sqs {
namespace {

using base::JsonValue;

std::span<const JsonValue> statements_of(const JsonValue& policy) {
  const JsonValue& statement = policy["Statement"];
  return statement.type == JsonValue::Type::object ? std::span(&statement, 1) : statement.children;
}

std::string with_statements(const JsonValue& policy, const std::vector<std::string_view>& statements) {
  std::string text;
  if (statements.empty()) return text;
  base::JsonWriter json(text);
  json.begin_object();
  for (const JsonValue& member : policy.children) {
    if (member.key != "Statement") json.key(member.key).raw(member.raw);
  }
  json.key("Statement").begin_array();
  for (const std::string_view statement : statements) json.raw(statement);
  json.end_array().end_object();
  return text;
}

// A policy writes a list of one as that one.
void write_names(base::JsonWriter& json, std::string_view prefix, const std::vector<std::string>& names,
                 std::string_view suffix) {
  if (names.size() > 1) json.begin_array();
  for (const std::string& name : names) json.value(fmt::format("{}{}{}", prefix, name, suffix));
  if (names.size() > 1) json.end_array();
}

}  // namespace

std::expected<std::string, Fault> add_grant(std::string_view policy, const Grant& grant,
                                            std::string_view queue_arn) {
  std::string fresh;
  base::JsonWriter(fresh)
      .begin_object()
      .member("Version", "2008-10-17")
      .member("Id", fmt::format("{}/SQSDefaultPolicy", queue_arn))
      .end_object();
  base::JsonReader reader;
  const JsonValue document = reader.read(policy.empty() ? fresh : policy).value_or(JsonValue{});
  std::vector<std::string_view> statements;
  for (const JsonValue& statement : statements_of(document)) {
    if (statement["Sid"].text == grant.label)
      return std::unexpected(faults::bad_value("Label", grant.label, "Already exists."));
    statements.push_back(statement.raw);
  }
  std::string added;
  base::JsonWriter json(added);
  json.begin_object()
      .member("Sid", grant.label)
      .member("Effect", "Allow")
      .key("Principal")
      .begin_object()
      .key("AWS");
  write_names(json, "arn:aws:iam::", grant.accounts, ":root");
  json.end_object().key("Action");
  write_names(json, "SQS:", grant.actions, "");
  json.member("Resource", queue_arn).end_object();
  statements.push_back(added);
  return with_statements(document, statements);
}

std::expected<std::string, Fault> remove_grant(std::string_view policy, std::string_view label) {
  base::JsonReader reader;
  const JsonValue document = reader.read(policy).value_or(JsonValue{});
  std::vector<std::string_view> kept;
  for (const JsonValue& statement : statements_of(document)) {
    if (statement["Sid"].text != label) kept.push_back(statement.raw);
  }
  if (kept.size() == statements_of(document).size())
    return std::unexpected(faults::bad_value("Label", label, "can't find label."));
  return with_statements(document, kept);
}

}  // namespace stockade::service::sqs
