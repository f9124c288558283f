#pragma once

#include "backend/sql/sql_backend.h"

namespace stockade::backend {

// The file that "sqlite:FILE" or "sqlite://FILE" names.
std::string_view sqlite_file(std::string_view url);

// The file must exist by the time that it is used, so that a mistyped name is an error and not an empty
// database. An empty file will do.
base::Result<std::shared_ptr<SqlBackend>> make_sqlite_backend(const BackendSettings& settings);

}  // namespace stockade::backend
