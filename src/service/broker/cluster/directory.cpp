#include "service/broker/cluster/directory.h"

#include <xxhash.h>

namespace stockade::service {
namespace {

// Union-find, in which a family is known by its first name.
class Families {
 public:
  std::string_view first_of(std::string_view name) {
    for (auto link = earlier_.find(name); link != earlier_.end(); link = earlier_.find(name)) {
      if (const auto next = earlier_.find(link->second); next != earlier_.end()) link->second = next->second;
      name = link->second;
    }
    return name;
  }

  void join(std::string_view one, std::string_view other) {
    one = first_of(one);
    other = first_of(other);
    if (one != other) earlier_[std::max(one, other)] = std::min(one, other);
  }

 private:
  std::map<std::string_view, std::string_view> earlier_;
};

// By address, so that a node which restarts gets its own queues back.
journal::NodeId best_node(const journal::Membership& membership, std::string_view family) {
  const uint64_t seed = XXH3_64bits(family.data(), family.size());
  std::pair<uint64_t, journal::NodeId> best;
  for (const auto& [node, address] : membership.addresses) {
    best = std::max(best, {XXH3_64bits_withSeed(address.data(), address.size(), seed), node});
  }
  return best.second;
}

}  // namespace

Directory::Directory(journal::Membership live, const journal::Catalog& catalog)
    : membership(std::move(live)) {
  Families families;
  for (const auto& [name, entry] : catalog) {
    for (std::string_view rest = entry.companions; !rest.empty();) {
      const std::string_view companion = base::take_until(rest, ' ');
      if (catalog.contains(companion)) families.join(name, companion);
    }
  }
  for (const auto& [name, entry] : catalog) {
    queues.emplace_hint(queues.end(), name, Entry{entry, best_node(membership, families.first_of(name))});
  }
}

}  // namespace stockade::service
