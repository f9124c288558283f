#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "backend/registry.h"
#include "base/error.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "service/broker/broker.h"
#include "service/drain/settings.h"

namespace stockade::drain {

class Drain;

// Every drain of a server. Used from one thread outside the loops, except report().
class Drains {
 public:
  // Given what a drain's `invalidates` name, on the loop, after each of its commits.
  using Purger = std::function<void(std::span<const gateway::Purge>)>;

  // The loop and the broker outlive it.
  Drains(net::Loop& loop, service::Broker& broker, Purger purge = nullptr);
  // Waits for any transaction that is still running.
  ~Drains();

  // Contacts nothing. Whatever passes can be applied.
  static base::Result<> check(std::span<const DrainSettings> settings);

  // Starts the drains that are new or changed. Those that they replace finish their work in hand.
  void apply(std::span<const DrainSettings> settings, const backend::Backends& backends);

  void begin_shutdown() { apply({}, {}); }
  // Whether no drain is left with work in hand.
  bool finished() const;

  // From any thread but the drains' loop, on which it calls `visit` for each running drain. It blocks.
  void visit_drains(const std::function<void(Drain&)>& visit);
  // Likewise. It lasts through reloads. False if there is no such drain.
  bool set_suspended(const std::string& name, bool suspended);

  void report(base::Report& report) const;

 private:
  using List = std::list<std::unique_ptr<Drain>>;

  std::unique_ptr<Drain> make(const DrainSettings& settings, std::shared_ptr<backend::Backend> backend);

  net::Loop& loop_;
  service::Broker& broker_;
  const Purger purge_;

  mutable std::mutex mutex_;  // Guards the lists, which only the loop changes.
  List running_;
  List finishing_;
  std::set<std::string> suspended_names_;  // Belongs to the loop.
};

// Tries a drain against its live database and remote queue, changing nothing, and returns a line about each.
// It blocks.
base::Result<std::vector<std::string>> check_live(const DrainSettings& settings,
                                                  const backend::Backends& backends);

}  // namespace stockade::drain
