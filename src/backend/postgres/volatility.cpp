#include "backend/postgres/volatility.h"

#include <array>
#include <set>

#include "backend/postgres/values.h"
#include "backend/sql/tokens.h"

namespace stockade::backend::postgres {
namespace {

constexpr int deepest_search = 16;

// $1: new names. $2: new names that a bracket follows. $3: the text that they came from.
// Each row is an objection, or more text to search. These carry the version of the new names.
// Rows without a version list the names that something has, which are all that need be watched.
const Sql& reach_query() {
  static const Sql sql{.text = "select *, " + definitions_version("$1") + R"( from (
    with functions as (
      select p.*, l.lanname from pg_proc p join pg_language l on l.oid = p.prolang
      where p.proname = any($1::name[] || $2::name[]) and (p.oid >= 16384 or p.proname = any($2::name[]))),
    relations as (
      select c.oid, c.relname, c.relkind from pg_class c join pg_namespace n on n.oid = c.relnamespace
      where c.relname = any($1::name[]) and (n.nspname <> 'information_schema' or $3 ~* 'information_schema'))
    select case when provolatile = 'v' then 'the function ' || proname || ' is volatile'
                when proname ~ '_to_xml' or lanname not in ('internal', 'c', 'sql', 'plpgsql')
                  then 'what the function ' || proname || ' runs cannot be seen' end,
           case when oid >= 16384 then concat_ws(E'\n', pg_get_function_arguments(oid), pg_get_function_result(oid),
             case when lanname in ('sql', 'plpgsql') then coalesce(nullif(prosrc, ''), pg_get_functiondef(oid)) end) end
      from functions
    union all
    select null, concat_ws('() ', aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn, '')
      from pg_aggregate where aggfnoid in (select oid from functions where oid >= 16384)
    union all
    select case when relkind = 'f' then relname || ' is a foreign table' end,
           case when relkind = 'v' then pg_get_viewdef(oid) end
      from relations
    union all
    select null, pg_get_expr(polqual, polrelid) from pg_policy where polrelid in (select oid from relations)
    union all
    select null, pg_get_constraintdef(c.oid) from pg_constraint c join pg_type t on t.oid = c.contypid
      where t.typname = any($1::name[])
    union all
    select null, format_type(typbasetype, null) from pg_type where typname = any($1::name[]) and typtype = 'd'
    union all
    select null, oprcode || '()' from pg_operator where oid >= 16384 and strpos($3, oprname) > 0
    union all
    select null, castfunc::regproc || '()' from pg_cast where oid >= 16384 and castfunc <> 0
    union all
    select null, null) found
    union all
    select null, wanted::text, null from unnest($1::name[]) wanted
      where exists (select from pg_class where relname = wanted) or exists (select from pg_proc where proname = wanted))",
                       .id = Sql::new_id()};
  return sql;
}

class NameSearch {
 public:
  // Notes the names in `text` that are new. Gives an objection if it hides what it runs.
  std::optional<std::string> read(std::string_view text) {
    if (!texts_.emplace(text).second) return std::nullopt;
    base::append(new_text_, text, '\n');
    const std::vector<SqlToken> tokens = tokenize_sql(text);
    for (size_t at = 0; at < tokens.size(); ++at) {
      const SqlToken& token = tokens[at];
      const std::string_view next = at + 1 < tokens.size() ? tokens[at + 1].text : "";
      if (token.kind != SqlToken::Kind::word && token.kind != SqlToken::Kind::quoted_word) continue;
      if (base::iequals(token.text, "execute")) return "it runs dynamic SQL";
      if (base::iequals(token.text, "u") && next == "&") return "it has a Unicode escape";
      note(token.name(), next == "(");
    }
    return std::nullopt;
  }

  void note(const std::string& name, bool called) {
    if (names_.insert(name).second) new_names_.add(name);
    if (called && calls_.insert(name).second) new_calls_.add(name);
  }

  bool exhausted() const { return new_text_.empty(); }

  SqlResult<ResultHandle> look_up(Session& session, base::Duration timeout) {
    ArrayText names = std::exchange(new_names_, {});
    ArrayText calls = std::exchange(new_calls_, {});
    const std::string text = std::exchange(new_text_, {});
    return session.ask(timeout, reach_query(), std::array{names.finish(), calls.finish(), text.c_str()});
  }

 private:
  std::set<std::string, std::less<>> texts_;
  std::set<std::string> names_;
  std::set<std::string> calls_;
  ArrayText new_names_;
  ArrayText new_calls_;
  std::string new_text_;
};

}  // namespace

std::string definitions_version(std::string_view names) {
  return fmt::format(
      "(select coalesce(sum(xmin::text::int8), 0) from pg_catalog.unnest({}::name[]) wanted, lateral ("
      "select written.xmin from pg_catalog.pg_class c, lateral ("
      "select xmin from pg_catalog.pg_rewrite where ev_class = c.oid and c.relhasrules union all "
      "select xmin from pg_catalog.pg_policy where polrelid = c.oid offset 0) written "
      "where c.relname = wanted union all "
      "select xmin from pg_catalog.pg_proc where proname = wanted and oid >= {} offset 0) definitions)",
      names, first_user_oid);
}

SqlResult<Volatility> find_volatility(Session& session, base::Duration timeout, std::string_view sql,
                                      const Types& types) {
  NameSearch search;
  if (auto objection = search.read(sql)) return Volatility{std::move(objection)};
  for (const auto& [oid, type] : types) {
    if (oid >= first_user_oid) search.note(type.catalog_name, false);
  }
  int64_t version = 0;
  ArrayText watched;
  for (int depth = 0; !search.exhausted(); ++depth) {
    if (depth == deepest_search) return Volatility{"its views and functions nest too deeply"};
    const auto result = search.look_up(session, timeout);
    if (!result) return std::unexpected(result.error());
    const PGresult* found = result->get();
    int64_t new_version = 0;
    for (int row = 0; row < PQntuples(found); ++row) {
      if (PQgetisnull(found, row, 2) != 0) {
        watched.add(cell(found, row, 1));
        continue;
      }
      new_version = base::parse_number<int64_t>(cell(found, row, 2)).value_or(0);
      if (PQgetisnull(found, row, 0) == 0) return Volatility{std::string(cell(found, row, 0))};
      if (PQgetisnull(found, row, 1) != 0) continue;
      if (auto objection = search.read(cell(found, row, 1))) return Volatility{std::move(objection)};
    }
    version += new_version;
  }
  return Volatility{.names = watched.finish(), .version = std::to_string(version)};
}

}  // namespace stockade::backend::postgres
