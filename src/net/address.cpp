#include "net/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstring>
#include <memory>
#include <span>

#include "base/text.h"

namespace stockade::net {
namespace {

constexpr size_t v4_offset = 12;
constexpr Ip v4_prefix{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

}  // namespace

std::optional<Ip> Ip::parse(std::string_view text) {
  const std::string terminated(text);
  Ip ip = v4_prefix;
  if (inet_pton(AF_INET, terminated.c_str(), &ip.bytes[v4_offset]) == 1) return ip;
  if (inet_pton(AF_INET6, terminated.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

bool Ip::is_v4() const { return std::memcmp(bytes.data(), v4_prefix.bytes.data(), v4_offset) == 0; }

bool Ip::is_loopback() const {
  return is_v4() ? bytes[v4_offset] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

Ip Ip::get_subscriber() const {
  if (is_v4()) return *this;
  // The prefixes of IPv4-compatible addresses and of NAT64 (RFC 6052).
  constexpr Ip nat64_prefix{{0, 0x64, 0xff, 0x9b}};
  const Ip prefix = masked(v4_offset * 8);
  return prefix == Ip{} || prefix == nat64_prefix ? *this : masked(64);
}

Ip Ip::masked(unsigned bits) const {
  Ip ip;
  std::copy_n(bytes.begin(), bits / 8, ip.bytes.begin());
  if (bits % 8 != 0) ip.bytes[bits / 8] = bytes[bits / 8] & (0xff00 >> (bits % 8));
  return ip;
}

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (!is_v4()) return inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
  // inet_ntop goes through sprintf, and this runs for each forwarded request.
  char* end = text.data();
  for (const uint8_t part : std::span(bytes).subspan<v4_offset>()) {
    end = std::to_chars(end, end + 3, part).ptr;
    *end++ = '.';
  }
  return {text.data(), end - 1};
}

base::Result<Network> Network::parse(std::string_view text) {
  const bool has_length = text.contains('/');
  const std::string_view address = base::take_until(text, '/');
  const std::optional<Ip> ip = Ip::parse(address);
  const unsigned width = address.contains(':') ? 128 : 32;
  const std::optional<unsigned> length = has_length ? base::parse_number<unsigned>(text) : width;
  if (!ip || !length || *length > width)
    return base::fail("expected an address or a network such as 10.0.0.0/8");
  const unsigned bits = 128 - width + *length;
  return Network{ip->masked(bits), bits};
}

base::Result<Address> Address::parse(std::string_view text) {
  const size_t colon = std::min(text.rfind(':'), text.size());
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto ip = Ip::parse(base::iequals(host, "localhost") ? "127.0.0.1" : host);
  const auto port = base::parse_number<uint16_t>(text.substr(std::min(colon + 1, text.size())));
  if (!ip || !port || bracketed != host.contains(':')) {
    return base::fail("expected an address and a port, such as 127.0.0.1:8080 or [::1]:8080");
  }
  return Address{*ip, *port};
}

Address Address::from_socket(const sockaddr_storage& storage) {
  Address address{.ip = v4_prefix};
  if (storage.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(storage);
    std::memcpy(&address.ip.bytes[v4_offset], &v4.sin_addr, sizeof v4.sin_addr);
    address.port = ntohs(v4.sin_port);
  } else {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(storage);
    std::memcpy(address.ip.bytes.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    address.port = ntohs(v6.sin6_port);
  }
  return address;
}

socklen_t Address::to_socket(sockaddr_storage& storage) const {
  if (ip.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, &ip.bytes[v4_offset], sizeof v4.sin_addr);
    std::memcpy(&storage, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
  std::memcpy(&storage, &v6, sizeof v6);
  return sizeof v6;
}

std::string Address::text() const {
  return ip.is_v4() ? fmt::format("{}:{}", ip.text(), port) : fmt::format("[{}]:{}", ip.text(), port);
}

base::Result<std::vector<Address>> resolve(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first); error != 0) {
    return base::fail("cannot resolve {}: {}", host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* info = first; info != nullptr; info = info->ai_next) {
    sockaddr_storage storage{};
    std::memcpy(&storage, info->ai_addr, info->ai_addrlen);
    addresses.push_back(Address::from_socket(storage));
  }
  return addresses;
}

}  // namespace stockade::net
