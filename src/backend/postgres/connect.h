#pragma once

#include <libpq-fe.h>

#include <memory>
#include <string>

#include "backend/sql/transaction.h"
#include "base/error.h"
#include "base/time.h"

namespace stockade::backend::postgres {

struct FreeHandle {
  void operator()(PGconn* connection) const { PQfinish(connection); }
  void operator()(PGresult* result) const { PQclear(result); }
};
using Handle = std::unique_ptr<PGconn, FreeHandle>;
using ResultHandle = std::unique_ptr<PGresult, FreeHandle>;

struct ConnectSettings {
  std::string url;
  std::string ca_file;  // If set, the server must prove its name with a certificate from this authority.
  base::Duration timeout = 5s;
};

// Whether libpq can read the URL. The error does not repeat it.
base::Result<> check_url(const std::string& url);

// Opens a connection that speaks UTF-8 and notices a dead peer. It blocks, on DNS among other things.
SqlResult<Handle> connect(const ConnectSettings& settings);

}  // namespace stockade::backend::postgres
