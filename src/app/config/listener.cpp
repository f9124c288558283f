#include "app/config/listener.h"

#include "app/config/section.h"

namespace stockade::app {
namespace {

std::optional<net::TlsIdentity> read_tls_identity(const Section& section) {
  const auto certificate = section.path("tls_certificate");
  const auto key = section.path("tls_key");
  if (certificate) section.require("tls_key", "\"key.pem\"");
  if (key) section.require("tls_certificate", "\"certificate.pem\"");
  if (!certificate || !key) return std::nullopt;
  net::TlsIdentity identity{*certificate, *key};
  if (const auto usable = net::make_server_context(identity); !usable)
    section.reject("tls_certificate", usable.error().message);
  return identity;
}

}  // namespace

net::ListenerSettings read_listener(const Section& section, std::string_view default_address) {
  net::ListenerSettings settings;
  settings.address = section.address("listen").value_or(net::Address::parse(default_address).value());
  settings.tls = read_tls_identity(section);
  settings.max_connections = section.number("max_connections", 1).value_or(settings.max_connections);
  settings.max_header_bytes =
      section.bytes("max_header_size", base::kib, base::mib).value_or(settings.max_header_bytes);
  settings.max_waiting_bytes =
      section.bytes("max_waiting_size", base::mib).value_or(settings.max_waiting_bytes);
  settings.client_timeout = section.duration("client_timeout", 10ms, 24h).value_or(settings.client_timeout);
  settings.idle_timeout = section.duration("idle_timeout", 10ms, 24h).value_or(settings.idle_timeout);
  return settings;
}

}  // namespace stockade::app
