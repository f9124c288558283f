#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "net/http_server.h"

namespace stockade::service {

struct SqsKey {
  enum Right : uint8_t { send = 1, consume = 2, manage = 4, any = send | consume | manage };

  std::string secret;
  std::vector<std::string> queues;  // Names, or prefixes that end in '*'.
  uint8_t rights = 0;

  bool covers(std::string_view queue) const;
  bool operator==(const SqsKey&) const = default;
};

struct SqsSettings {
  net::ListenerSettings listener;
  std::string region = "us-east-1";
  std::string account = "000000000000";
  std::string public_url;  // What queue URLs start with. If empty, it comes from each request's Host.
  // By access key id. With none, requests need no signature.
  std::map<std::string, SqsKey, std::less<>> keys;

  bool operator==(const SqsSettings&) const = default;
};

}  // namespace stockade::service
