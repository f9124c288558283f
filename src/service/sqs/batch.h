#pragma once

// An action on one message and its batch form are the same action, on one entry or on several.

#include "service/sqs/call.h"

namespace stockade::service::sqs {

inline constexpr size_t max_batch_entries = 10;

class Batch {
 public:
  struct Entry {
    std::string id;
    std::optional<Fault>
        fault;  // An entry that has one before the broker is called is left out of that call.
  };

  static Batch of_one() { return {{}, std::vector<Entry>(1)}; }
  // Checks the number of entries and their ids. If they are wrong, the batch is empty.
  static Batch read(const Fields& input, const wire::sqs::Plural& results, std::string_view entry_name);

  bool is_single() const { return results_.json_name.empty(); }
  size_t size() const { return entries_.size(); }
  std::optional<Fault>& fault(size_t index) { return entries_[index].fault; }

  // The entry's members, which note their faults in it.
  Fields fields(const Fields& input, size_t index) {
    return is_single() ? input.noting_in(fault(index)) : Fields(input.list("Entries")[index], fault(index));
  }

  // Answers the call. `outcomes` has one for each entry without a fault. `to_fault(index, refusal)` words a
  // refusal, and `members(writer, index, outcome)` writes a success.
  template <class T>
  void respond(Call& call, const Outcomes<T>& outcomes, auto to_fault, auto members) {
    std::array<const queue::Outcome<T>*, max_batch_entries> successes{};
    auto outcome = outcomes.begin();
    for (size_t i = 0; i < size(); ++i) {
      if (fault(i)) continue;
      if (*outcome) successes[i] = &*outcome;
      if (!*outcome) fault(i) = to_fault(i, outcome->error());
      ++outcome;
    }
    if (is_single() && fault(0)) return call.fail(*fault(0));
    call.respond([&](ResultWriter& out) {
      if (is_single()) return members(out, 0, *successes[0]);
      out.list(results_, [&] {
        for (size_t i = 0; i < size(); ++i) {
          if (successes[i] == nullptr) continue;
          out.item(results_, [&] {
            out.plain("Id", entries_[i].id);
            members(out, i, *successes[i]);
          });
        }
      });
      write_failures(out);
    });
  }

 private:
  Batch(wire::sqs::Plural results, std::vector<Entry> entries)
      : results_(results), entries_(std::move(entries)) {}

  void write_failures(ResultWriter& out) const;

  wire::sqs::Plural results_;
  std::vector<Entry> entries_;
};

}  // namespace stockade::service::sqs
