#include "service/sqs/batch.h"

namespace stockade::service::sqs {

Batch Batch::read(const Fields& input, const wire::sqs::Plural& results, std::string_view entry_name) {
  const auto refused = [&](const faults::FaultKind& kind, std::string message) {
    input.reject({kind, std::move(message)});
    return Batch(results, {});
  };
  const Fields::Values values = input.list("Entries");
  if (values.empty()) {
    return refused(faults::empty_batch,
                   fmt::format("There should be at least one {} in the request.", entry_name));
  }
  if (values.size() > max_batch_entries) {
    return refused(
        faults::too_many_entries,
        fmt::format("Maximum number of entries per request are 10. You have sent {}.", values.size()));
  }
  std::vector<Entry> entries;
  entries.reserve(values.size());
  for (const base::JsonValue& value : values) {
    const std::string_view id = input.nested(value).text("Id").value_or("");
    if (id.empty() || id.size() > 80 || !std::ranges::all_of(id, queue::is_name_character)) {
      return refused(
          faults::invalid_batch_id,
          "A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can "
          "be at most 80 letters long.");
    }
    if (std::ranges::contains(entries, id, &Entry::id)) {
      return refused(faults::batch_ids_not_distinct, fmt::format("Id {} repeated.", id));
    }
    entries.push_back({std::string(id)});
  }
  return {results, std::move(entries)};
}

void Batch::write_failures(ResultWriter& out) const {
  static constexpr wire::sqs::Plural failures{"Failed", "BatchResultErrorEntry"};
  out.list(failures, [&] {
    for (const Entry& entry : entries_) {
      if (!entry.fault) continue;
      out.item(failures, [&] {
        out.plain("Id", entry.id);
        out.boolean("SenderFault", entry.fault->kind->is_senders());
        out.plain("Code", entry.fault->kind->query_code);
        out.text("Message", entry.fault->message);
      });
    }
  });
}

}  // namespace stockade::service::sqs
