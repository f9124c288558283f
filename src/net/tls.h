#pragma once

#include <memory>
#include <string>

#include "base/error.h"

struct ssl_ctx_st;

namespace stockade::net {

// PEM files.
struct TlsIdentity {
  std::string certificate_file;
  std::string key_file;

  bool operator==(const TlsIdentity&) const = default;
};

struct TlsTrust {
  std::string ca_file;  // Empty for the system's roots.
  bool verify = true;

  bool operator==(const TlsTrust&) const = default;
};

using TlsContext = std::shared_ptr<ssl_ctx_st>;

base::Result<TlsContext> make_server_context(const TlsIdentity& identity);
base::Result<TlsContext> make_client_context(const TlsTrust& trust);

// Takes the oldest error from this thread's OpenSSL queue, and clears the rest.
std::string take_tls_error();

}  // namespace stockade::net
