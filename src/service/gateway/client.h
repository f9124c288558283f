#pragma once

#include <string>

#include "net/exchange.h"
#include "service/gateway/stored.h"
#include "wire/cache/normalization.h"

namespace stockade::gateway {

struct Worker;

// A request that has been let in. It stays on its worker's loop.
struct Client {
  net::Exchange exchange;
  Worker* worker = nullptr;
  net::Ip address;                                 // Behind any trusted proxies.
  bool via_proxy = false;                          // The peer is a trusted proxy.
  uint8_t joins = 0;                               // Fetches that it has waited for in vain.
  wire::Ignored ignored = wire::Ignored::nothing;  // What its cache key leaves out.
  bool keeps_query = false;                        // Its cache key has the whole query.
  base::Instant first_joined_at;
  std::string key_name;     // Of its bearer key, if it showed one.
  std::string reply_lines;  // Headers of ours, for whatever it is told.

  const net::Request& request() const { return exchange.request(); }

  // `cache_status` is what follows our name in Cache-Status (RFC 9211).
  void send(const StoredRef& response, std::string_view cache_status, bool reused);
  // Sends `stale` instead, if it may stand in.
  void send_failure(const Failure& failure, const StoredRef& stale);
  void send_json(int status, std::string_view json);
  void send_error(int status, std::string_view message);
};

void append_cache_status(std::string& lines, std::string_view status);

}  // namespace stockade::gateway
