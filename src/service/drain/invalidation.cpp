#include "service/drain/invalidation.h"

#include <algorithm>

#include "base/json_reader.h"
#include "base/text.h"

namespace stockade::drain {
namespace {

// Only text and plain integers are sure to be written in a path as they are in the message.
std::optional<std::string> path_value(const base::JsonValue& object, std::string_view name) {
  const auto is_named = [&](const base::JsonValue& member) { return base::iequals(member.key, name); };
  if (std::ranges::count_if(object.children, is_named) != 1) return std::nullopt;
  const base::JsonValue& value = *std::ranges::find_if(object.children, is_named);
  if (value.type != base::JsonValue::Type::string && !base::parse_number<int64_t>(value.raw))
    return std::nullopt;
  return std::string(value.text);
}

}  // namespace

std::vector<gateway::Purge> stale_responses(std::span<const gateway::PathPattern> patterns,
                                            const Batch& batch, const BatchResult& outcome) {
  thread_local base::JsonReader reader;
  std::vector<gateway::Purge> purges;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!outcome.results[i].succeeded() && !outcome.may_have_committed) continue;
    const base::JsonValue object = reader.read(batch[i].body, 1).value_or(base::JsonValue{});
    for (const gateway::PathPattern& pattern : patterns)
      purges.push_back(pattern.fill([&](std::string_view name) { return path_value(object, name); }));
  }
  std::sort(purges.begin(), purges.end());
  purges.erase(std::unique(purges.begin(), purges.end()), purges.end());
  return purges;
}

}  // namespace stockade::drain
