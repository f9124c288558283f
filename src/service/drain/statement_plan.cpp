// The `sql` sink: the operator's statement, run once for each message.

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "service/drain/catalog.h"
#include "service/drain/plan.h"
#include "service/drain/value_encoding.h"

namespace stockade::drain {
namespace {

constexpr std::string_view message_prefix = "message.";

// The member with exactly this key, or else the only one that has it in another letter case.
std::expected<const base::JsonValue*, DeliveryResult> find_member(const base::JsonValue& object,
                                                                  std::string_view key) {
  for (const bool exactly : {true, false}) {
    auto matches = object.children | std::views::filter([&](const base::JsonValue& member) {
                     return exactly ? member.key == key : base::iequals(member.key, key);
                   });
    const auto count = std::ranges::distance(matches);
    if (count == 1) return &matches.front();
    if (count > 1) return bad_message(fmt::format("several keys could be \"{}\"", key));
  }
  return schema_mismatch(fmt::format("key \"{}\" is missing", key));
}

class StatementPlan final : public Plan {
 public:
  StatementPlan(const DrainSettings& settings, std::vector<Column> parameters)
      : sql_(settings.sql), parameters_(std::move(parameters)) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      parameters_[i].name = settings.params[i];
      base::append(version, get_type_signature(parameters_[i]), ' ');
    }
    summary = fmt::format("a statement with {} parameters", parameters_.size());
  }

  std::expected<Row, DeliveryResult> encode(const Delivery& message,
                                            base::JsonReader& reader) const override {
    std::optional<base::JsonValue> object;
    Row row;
    for (const Column& parameter : parameters_) {
      std::expected<backend::SqlValue, DeliveryResult> value;
      if (parameter.name.starts_with(message_prefix)) {
        value = text_value(about(message, parameter));
      } else {
        if (!object) {
          auto read = read_object(message, reader);
          if (!read) return std::unexpected(std::move(read.error()));
          object = std::move(*read);
        }
        const auto member = find_member(*object, parameter.name);
        if (!member) return std::unexpected(member.error());
        value = encode_value(**member, parameter, "key");
      }
      if (!value) return std::unexpected(std::move(value.error()));
      row.cells.push_back({row.cells.size(), std::move(*value)});
    }
    return row;
  }

  void add_statements(std::span<const Row* const> rows,
                      std::vector<backend::SqlStatement>& statements) const override {
    for (const Row* row : rows) {
      backend::SqlStatement& statement = statements.emplace_back(sql_);
      for (const Row::Cell& cell : row->cells) statement.values.push_back(cell.value);
    }
  }

  bool has_statement_for_each_row() const override { return true; }
  std::span<const Column> get_columns() const override { return parameters_; }

 private:
  static std::string about(const Delivery& message, const Column& parameter) {
    const std::string_view what = std::string_view(parameter.name).substr(message_prefix.size());
    if (what == "id") return message.id;
    if (what == "group") return std::string(message.group);
    if (what == "body") return std::string(message.body);
    const auto day = std::chrono::floor<std::chrono::days>(message.sent_at);
    const std::chrono::year_month_day date(day);
    const std::chrono::hh_mm_ss time(message.sent_at - day);
    return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int{date.year()}, unsigned{date.month()},
                       unsigned{date.day()}, time.hours().count(), time.minutes().count(),
                       time.seconds().count(), time.subseconds().count());
  }

  const std::string sql_;
  std::vector<Column> parameters_;
};

}  // namespace

backend::SqlResult<PlanRef> plan_statement(const DrainSettings& settings, backend::BackendKind engine,
                                           backend::SqlTransaction& transaction) {
  const auto oids = transaction.describe(settings.sql);
  if (!oids) return std::unexpected(oids.error());
  if (oids->size() != settings.params.size()) {
    return setup_fault(fmt::format("the statement takes {} parameters, and `params` names {}", oids->size(),
                                   settings.params.size()));
  }
  backend::SqlResult<std::vector<Column>> parameters =
      engine == backend::BackendKind::sqlite ? std::vector<Column>(oids->size(), make_sqlite_column(""))
                                             : load_types(*oids, transaction);
  if (!parameters) return std::unexpected(std::move(parameters.error()));
  return std::make_shared<StatementPlan>(settings, std::move(*parameters));
}

}  // namespace stockade::drain
