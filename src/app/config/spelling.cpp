#include "app/config/spelling.h"

#include <fmt/format.h>

#include <numeric>
#include <span>

#include "base/text.h"

namespace stockade::app {
namespace {

constexpr size_t longest_word_compared = 100;
constexpr size_t max_choices_listed = 40;

// Levenshtein's.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t replaced = diagonal + (base::to_lower(letter) == base::to_lower(b[i]) ? 0 : 1);
      diagonal = row[i + 1];
      row[i + 1] = std::min({replaced, row[i] + 1, diagonal + 1});
    }
  }
  return row.back();
}

bool resembles(std::string_view word, std::string_view name, size_t distance) {
  return distance <= std::max<size_t>(std::min<size_t>(2, name.size() / 2), name.size() / 3) ||
         (std::min(word.size(), name.size()) >= 4 && (name.contains(word) || word.contains(name)));
}

}  // namespace

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  std::string_view nearest;
  size_t least = SIZE_MAX;
  word = word.substr(0, longest_word_compared);
  for (const std::string& name : known) {
    const size_t distance = edit_distance(word, name);
    if (distance < least && resembles(word, name, distance)) {
      least = distance;
      nearest = name;
    }
  }
  if (!nearest.empty()) return fmt::format(R"(did you mean "{}"?)", nearest);
  if (known.empty()) return "there are none";
  const auto listed = std::span(known).first(std::min(known.size(), max_choices_listed));
  return fmt::format("the choices {} {}", listed.size() < known.size() ? "include" : "are",
                     fmt::join(listed, ", "));
}

}  // namespace stockade::app
