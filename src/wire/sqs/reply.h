#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "wire/sqs/request.h"

namespace stockade::wire::sqs {

// A list or a map. XML repeats an element for each item, where JSON has one member.
struct Plural {
  std::string_view json_name;
  std::string_view xml_name;
  std::string_view xml_key = "Name";  // For a map.
};

// Writes the result of an action in either protocol. Collections with no items are left out.
class ResultWriter {
 public:
  ResultWriter(std::string& out, Protocol protocol, std::string_view action);
  void finish(std::string_view request_id);

  void text(std::string_view name, std::string_view value);
  // For text that needs no escape in either protocol.
  void plain(std::string_view name, std::string_view value);
  void number(std::string_view name, uint64_t value);
  void boolean(std::string_view name, bool value);

  // `items` calls the matching functions below.
  void list(const Plural& plural, auto items) { collection(plural, '[', ']', items); }
  void map(const Plural& plural, auto items) { collection(plural, '{', '}', items); }

  void text_item(const Plural& list, std::string_view value);
  void item(const Plural& list, auto members) {
    open(json_ ? "" : list.xml_name, '{');
    members();
    close(list.xml_name, '}');
  }

  void text_entry(const Plural& map, std::string_view key, std::string_view value);
  void entry(const Plural& map, std::string_view key, auto members) {
    open_entry(map, key, '{');
    members();
    close_entry(map, '}');
  }

 private:
  void collection(const Plural& plural, char opener, char closer, auto items) {
    if (!json_) return items();
    const size_t before = out_.size();
    open(plural.json_name, opener);
    const size_t empty = out_.size();
    items();
    out_ += closer;
    if (out_.size() == empty + 1) out_.resize(before);
  }

  // In JSON, `bracket` follows the name, unless it is 0. In XML these write tags.
  void open(std::string_view name, char bracket = 0);
  void close(std::string_view name, char bracket = 0);
  void open_entry(const Plural& map, std::string_view key, char bracket = 0);
  void close_entry(const Plural& map, char bracket = 0);
  void escaped(std::string_view value);

  std::string& out_;
  const bool json_;
  const std::string_view action_;
  size_t result_start_ = 0;
};

std::string_view content_type_header(Protocol protocol);

// Appends the error's body, and the header lines that are particular to it.
void write_fault(const Fault& fault, Protocol protocol, std::string_view request_id, std::string& headers,
                 std::string& body);

}  // namespace stockade::wire::sqs
