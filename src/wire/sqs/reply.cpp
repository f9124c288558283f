#include "wire/sqs/reply.h"

#include <array>
#include <cstring>

#include "base/json_writer.h"

namespace stockade::wire::sqs {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view xml_declaration = R"(<?xml version="1.0"?>)";
constexpr std::string_view xml_namespace = R"( xmlns="http://queue.amazonaws.com/doc/2012-11-05/">)";

// In the Query protocol, the response of each of these holds no result element.
bool has_no_result(std::string_view action) {
  constexpr std::array actions{"DeleteMessage"sv,      "ChangeMessageVisibility"sv,
                               "AddPermission"sv,      "RemovePermission"sv,
                               "DeleteQueue"sv,        "PurgeQueue"sv,
                               "SetQueueAttributes"sv, "TagQueue"sv,
                               "UntagQueue"sv};
  return std::ranges::contains(actions, action);
}

// A parser would turn a bare CR into LF, and so change the body's digest.
constexpr auto is_markup(auto bytes) {
  return (bytes == '<') | (bytes == '>') | (bytes == '&') | (bytes == '\r');
}

size_t find_markup(std::string_view text) {
  using Block = char __attribute__((vector_size(16)));
  size_t at = 0;
  for (Block block; at + sizeof block <= text.size(); at += sizeof block) {
    std::memcpy(&block, &text[at], sizeof block);
    if (__builtin_bit_cast(__uint128_t, is_markup(block)) != 0) break;
  }
  while (at < text.size() && is_markup(text[at]) == 0) ++at;
  return at;
}

void append_xml_text(std::string& out, std::string_view text) {
  for (size_t at = 0; (at = find_markup(text)) < text.size(); text.remove_prefix(at + 1)) {
    constexpr std::array entities{"&lt;"sv, "&gt;"sv, "&amp;"sv, "&#xD;"sv};
    base::append(out, text.substr(0, at), entities["<>&\r"sv.find(text[at])]);
  }
  out += text;
}

}  // namespace

ResultWriter::ResultWriter(std::string& out, Protocol protocol, std::string_view action)
    : out_(out), json_(protocol == Protocol::json), action_(action) {
  if (json_) {
    out_ += '{';
    return;
  }
  base::append(out_, xml_declaration, '<', action, "Response", xml_namespace);
  if (!has_no_result(action)) base::append(out_, '<', action, "Result>");
  result_start_ = out_.size();
}

void ResultWriter::finish(std::string_view request_id) {
  if (json_) return close({}, '}');
  if (out_.size() > result_start_) {
    base::append(out_, "</", action_, "Result>");
  } else if (!has_no_result(action_)) {
    out_.insert(out_.size() - 1, 1, '/');
  }
  base::append(out_, "<ResponseMetadata><RequestId>", request_id, "</RequestId></ResponseMetadata></",
               action_, "Response>");
}

void ResultWriter::open(std::string_view name, char bracket) {
  if (!json_) return base::append(out_, "<", name, ">");
  if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  if (!name.empty()) base::append(out_, "\"", name, "\":");
  if (bracket != 0) out_ += bracket;
}

void ResultWriter::close(std::string_view name, char bracket) {
  if (!json_) return base::append(out_, "</", name, ">");
  if (bracket != 0) out_ += bracket;
}

void ResultWriter::escaped(std::string_view value) {
  if (json_) return base::append_json_string(out_, value);
  append_xml_text(out_, value);
}

void ResultWriter::text(std::string_view name, std::string_view value) {
  open(name);
  escaped(value);
  close(name);
}

void ResultWriter::plain(std::string_view name, std::string_view value) {
  if (!json_) return base::append(out_, "<", name, ">", value, "</", name, ">");
  open({});
  base::append(out_, "\"", name, "\":\"", value, "\"");
}

void ResultWriter::number(std::string_view name, uint64_t value) {
  open(name);
  base::append_number(out_, value);
  close(name);
}

void ResultWriter::boolean(std::string_view name, bool value) {
  open(name);
  out_ += value ? "true" : "false";
  close(name);
}

void ResultWriter::text_item(const Plural& list, std::string_view value) {
  text(json_ ? "" : list.xml_name, value);
}

void ResultWriter::open_entry(const Plural& map, std::string_view key, char bracket) {
  if (json_) {
    text({}, key);
    out_ += ':';
    if (bracket != 0) out_ += bracket;
    return;
  }
  open(map.xml_name);
  text(map.xml_key, key);
  open("Value");
}

void ResultWriter::close_entry(const Plural& map, char bracket) {
  close("Value");
  close(map.xml_name, bracket);
}

void ResultWriter::text_entry(const Plural& map, std::string_view key, std::string_view value) {
  open_entry(map, key);
  escaped(value);
  close_entry(map);
}

std::string_view content_type_header(Protocol protocol) {
  return protocol == Protocol::json ? "Content-Type: application/x-amz-json-1.0\r\n"
                                    : "Content-Type: text/xml\r\n";
}

void write_fault(const Fault& fault, Protocol protocol, std::string_view request_id, std::string& headers,
                 std::string& body) {
  const std::string_view party = fault.kind->is_senders() ? "Sender" : "Receiver";
  if (protocol == Protocol::json) {
    base::append(headers, "x-amzn-query-error: ", fault.kind->query_code, ';', party, "\r\n");
    base::JsonWriter(body)
        .begin_object()
        .member("__type", fmt::format("com.amazonaws.sqs#{}", fault.kind->shape))
        .member("message", fault.message)
        .end_object();
    return;
  }
  base::append(body, xml_declaration, "<ErrorResponse", xml_namespace, "<Error><Type>", party,
               "</Type><Code>", fault.kind->query_code, "</Code><Message>");
  append_xml_text(body, fault.message);
  base::append(body, "</Message><Detail/></Error><RequestId>", request_id, "</RequestId></ErrorResponse>");
}

}  // namespace stockade::wire::sqs
