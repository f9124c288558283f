#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace stockade::net {

// An IP address. IPv4 is held in its IPv6-mapped form, so that a dual-stack listener sees one client as one.
struct Ip {
  std::array<uint8_t, 16> bytes{};

  static std::optional<Ip> parse(std::string_view text);

  bool is_v4() const;
  bool is_loopback() const;
  // The first `bits` of the 128, and zeros after.
  Ip masked(unsigned bits) const;
  // One IPv6 subscriber has a whole /64 to choose from, except where the address stands for an IPv4 one.
  Ip get_subscriber() const;
  std::string_view as_bytes() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
  std::string text() const;
  bool operator==(const Ip&) const = default;
};

// "10.0.0.0/8", or one address.
struct Network {
  Ip prefix;
  unsigned bits = 128;

  static base::Result<Network> parse(std::string_view text);

  bool contains(const Ip& ip) const { return ip.masked(bits) == prefix; }
};

struct Address {
  Ip ip;
  uint16_t port = 0;

  // "127.0.0.1:8080", "[::1]:8080" or "localhost:8080". Port 0 lets a listener take any free port.
  static base::Result<Address> parse(std::string_view text);
  static Address from_socket(const sockaddr_storage& storage);

  socklen_t to_socket(sockaddr_storage& storage) const;
  std::string text() const;
  bool operator==(const Address&) const = default;
};

// Asks DNS, and so blocks.
base::Result<std::vector<Address>> resolve(const std::string& host, uint16_t port);

}  // namespace stockade::net
