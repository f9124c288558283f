#include "backend/postgres/types.h"

#include <array>

#include "backend/values/type_catalog.h"

namespace stockade::backend::postgres {

SqlResult<Types> load_types(Session& session, base::Duration timeout, const std::vector<Oid>& oids) {
  static const Sql query{.text = std::string(get_type_query()), .id = Sql::new_id()};
  const auto result = session.ask(timeout, query, std::array{format_oid_array(oids).c_str()});
  if (!result) return std::unexpected(result.error());
  return build_types(PQntuples(result->get()),
                     [&](int row, int column) { return cell(result->get(), row, column); });
}

}  // namespace stockade::backend::postgres
