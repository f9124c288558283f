#include "backend/postgres/plan.h"

#include <utility>

#include "backend/postgres/parameter_uses.h"
#include "backend/postgres/values.h"
#include "backend/postgres/volatility.h"
#include "backend/postgres/wrap.h"
#include "backend/sql/reply.h"

namespace stockade::backend::postgres {
namespace {

std::string column_signature(const PGresult* description, int first_column) {
  std::string signature;
  for (int column = first_column; column < PQnfields(description); ++column) {
    signature += fmt::format("{} {};", PQftype(description, column), PQfname(description, column));
  }
  return signature;
}

// Only a failure of the connection fails the inspection. Any other is a reason not to wrap.
SqlResult<> give_up_wrapping(Plan& plan, SqlError error) {
  if (error.fault == SqlFault::outage || error.outcome == Outcome::timeout)
    return std::unexpected(std::move(error));
  plan.why_not_wrapped = std::move(error.message);
  return {};
}

SqlResult<> try_wrapping(Session& session, base::Duration timeout, Plan& plan, const PGresult* description,
                         bool may_wrap) {
  auto volatility = find_volatility(session, timeout, plan.single.text, plan.types);
  if (!volatility) return give_up_wrapping(plan, std::move(volatility.error()));
  plan.volatility = std::move(*volatility);
  plan.determinism = plan.volatility.objection ? Determinism::is_volatile : Determinism::is_stable;
  if (!may_wrap) return {};
  if (plan.volatility.objection) {
    plan.why_not_wrapped = *plan.volatility.objection;
    return {};
  }
  plan.pure = true;
  if (plan.computation) {
    plan.why_not_wrapped = *plan.computation;
    return {};
  }
  auto wrapped = wrap_query(plan.single.text, plan.parameters);
  if (!wrapped) {
    plan.why_not_wrapped = std::move(wrapped.error().message);
    return {};
  }
  auto described = session.describe(timeout, *wrapped);
  if (!described) return give_up_wrapping(plan, std::move(described.error()));
  if (column_signature(described->get(), 1) == column_signature(description, 0)) {
    plan.wrapped = std::move(*wrapped);
  } else {
    plan.why_not_wrapped = "its columns would change";
  }
  return {};
}

}  // namespace

SqlResult<std::shared_ptr<const Plan>> inspect(Session& session, base::Duration timeout,
                                               const SqlRouteSettings& route, const Plan* previous) {
  auto plan = std::make_shared<Plan>();
  plan->single.text = route.sql;
  const auto described = session.describe(timeout, plan->single);
  if (!described) return std::unexpected(described.error());
  const PGresult* description = described->get();
  if (std::cmp_not_equal(PQnparams(description), route.params.size())) {
    return std::unexpected(make_sql_error(SqlFault::setup, SqlVerdict::failed, "08P01",
                                          "this kind of statement takes no parameters"));
  }

  std::vector<Oid> oids;
  oids.reserve(PQnparams(description));
  for (int index = 0; index < PQnparams(description); ++index)
    oids.push_back(PQparamtype(description, index));
  for (int index = 0; index < PQnfields(description); ++index) oids.push_back(PQftype(description, index));
  auto types = load_types(session, timeout, oids);
  if (!types) return std::unexpected(std::move(types.error()));
  plan->types = std::move(*types);
  plan->signature = column_signature(description, 0);
  for (size_t index = 0; index < route.params.size(); ++index) {
    plan->parameters.push_back(&plan->types[oids[index]]);
    // Fixed, so that behind a pooler too the server reads a value as the type that we took it for.
    plan->single.parameter_types.push_back(oids[index]);
    plan->signature += fmt::format("${}", oids[index]);
    plan->canonicalization_signature =
        plan->canonicalization_signature * 31 + std::to_underlying(get_key_form(*plan->parameters.back()));
  }

  plan->replanned = {.text = route.sql, .parsed_anew = true};
  if (route.read_only) plan->replanned.parameter_types = plan->single.parameter_types;
  if (route.read_only) plan->computation = find_computation(route.sql, plan->parameters);
  if (route.read_only && PQnfields(description) > 0) {
    if (auto tried = try_wrapping(session, timeout, *plan, description, route.batch); !tried)
      return std::unexpected(std::move(tried.error()));
  } else {
    plan->why_not_wrapped = "it has no columns";
  }

  const bool same = previous != nullptr && previous->signature == plan->signature;
  plan->single.id = same ? previous->single.id : Sql::new_id();
  if (plan->wrapped) plan->wrapped->id = same && previous->wrapped ? previous->wrapped->id : Sql::new_id();
  plan->inspected = base::now();
  return plan;
}

}  // namespace stockade::backend::postgres
