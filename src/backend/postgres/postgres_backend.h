#pragma once

#include "backend/sql/sql_backend.h"

namespace stockade::backend {

base::Result<std::shared_ptr<SqlBackend>> make_postgres_backend(const BackendSettings& settings);

// Whether libpq can read the URL. The error does not repeat it.
base::Result<> check_postgres_url(const std::string& url);

}  // namespace stockade::backend
