#pragma once

#include <optional>
#include <string_view>

#include "backend/sql/value.h"
#include "base/json_reader.h"
#include "service/gateway/client.h"
#include "service/gateway/path_pattern.h"

namespace stockade::gateway {

// The named values of one request: "header.NAME", "key.name", "query.NAME", or a name from the path, the
// query string or a JSON body. The path has the last word. Any other name that is given twice, differently,
// is an error: a proxy in front may have checked the other one. Use one at a time on a thread.
class Parameters {
 public:
  // A body past `max_body` is not looked into.
  Parameters(const Client& client, const PathPattern& pattern, size_t max_body = 64 * base::mib)
      : client_(client), pattern_(pattern), max_body_(max_body) {}

  // The error is for the client, with a 400.
  base::Result<backend::SqlValue> get(std::string_view name);

  // As `invalidates` wants them.
  PathPattern::Values as_path_values();

 private:
  using Found = base::Result<std::optional<backend::SqlValue>>;

  Found find(std::string_view name);
  Found from_query(std::string_view name) const;
  Found from_body(std::string_view name, std::optional<backend::SqlValue> found);

  const Client& client_;
  const PathPattern& pattern_;
  const size_t max_body_;
  std::optional<base::Result<base::JsonValue>> body_;
};

// Whether `name` may be in `params` or `group`. One that looks like a trusted source, such as "jwt.sub", must
// not be read from the query string, where the client chooses its value.
base::Result<> check_parameter_name(std::string_view name);

}  // namespace stockade::gateway
