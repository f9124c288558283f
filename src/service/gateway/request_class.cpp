#include "service/gateway/request_class.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::gateway {
namespace {

constexpr size_t max_shape_segments = 3;
constexpr size_t max_literal_segment_size = 24;

bool is_identifier(std::string_view segment) {
  const bool is_version = segment.size() == 2 && segment.front() == 'v';
  return segment.size() > max_literal_segment_size ||
         (!is_version && std::ranges::any_of(segment, [](char c) {
           return !base::is_letter(c) && c != '.' && c != '-' && c != '_';
         }));
}

}  // namespace

policy::RequestClass classify_client(const Client& client) {
  const net::Request& request = client.request();
  const base::TextHash hash;
  return {
      .address = hash(client.address.get_subscriber().as_bytes()),
      .agent = hash(client.key_name.empty() ? request.header("user-agent").value_or("") : client.key_name)};
}

policy::RequestClass classify_request(const Client& client) {
  policy::RequestClass request_class = classify_client(client);
  std::string& shape = request_class.path_shape;
  base::append(shape, client.request().method.substr(0, max_literal_segment_size), ' ');
  std::string_view rest = client.request().path();
  base::take_until(rest, '/');
  for (size_t count = 0; count == 0 || (count < max_shape_segments && !rest.empty()); ++count) {
    const std::string_view segment = base::take_until(rest, '/');
    base::append(shape, '/', is_identifier(segment) ? "*" : segment);
  }
  return request_class;
}

}  // namespace stockade::gateway
