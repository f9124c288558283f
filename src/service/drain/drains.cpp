#include "service/drain/drains.h"

#include <algorithm>

#include "base/log.h"
#include "service/drain/drain.h"
#include "service/drain/local_source.h"
#include "service/drain/remote_source.h"
#include "service/drain/sinks.h"

namespace stockade::drain {

Drains::Drains(net::Loop& loop, service::Broker& broker, Purger purge)
    : loop_(loop), broker_(broker), purge_(std::move(purge)) {}

Drains::~Drains() {
  loop_.run_and_wait([this] {
    const std::lock_guard lock(mutex_);
    running_.clear();
    finishing_.clear();
  });
}

base::Result<> Drains::check(std::span<const DrainSettings> settings) {
  for (const DrainSettings& each : settings) {
    if (!each.remote) continue;
    if (const auto endpoint = SqsEndpoint::make(*each.remote); !endpoint)
      return base::fail("drain {}: {}", each.name, endpoint.error().message);
  }
  return {};
}

void Drains::apply(std::span<const DrainSettings> settings, const backend::Backends& backends) {
  loop_.run_and_wait([&] {
    const std::lock_guard lock(mutex_);
    List before = std::exchange(running_, {});
    for (const DrainSettings& wanted : settings) {
      auto backend = backends.find(wanted.backend);
      const auto same = std::ranges::find_if(before, [&](const auto& drain) {
        return drain->settings() == wanted && &drain->backend() == backend.get();
      });
      if (same != before.end()) {
        running_.splice(running_.end(), before, same);
      } else if (auto made = make(wanted, std::move(backend))) {
        if (suspended_names_.contains(wanted.name)) made->set_suspended(true);
        running_.push_back(std::move(made));
      }
    }
    std::erase_if(suspended_names_, [&](const std::string& name) {
      return !std::ranges::contains(settings, name, &DrainSettings::name);
    });
    while (!before.empty()) {
      finishing_.splice(finishing_.begin(), before, before.begin());
      finishing_.front()->finish([this, entry = finishing_.begin()] {
        const std::lock_guard relock(mutex_);
        finishing_.erase(entry);
      });
    }
  });
}

std::unique_ptr<Drain> Drains::make(const DrainSettings& settings,
                                    std::shared_ptr<backend::Backend> backend) {
  Drain::Parts parts;
  if (settings.remote) {
    auto endpoint = SqsEndpoint::make(*settings.remote);
    if (!endpoint) {  // Only if its `ca_file` has gone since the check.
      base::log(base::LogLevel::error, "drain {}: {}", settings.name, endpoint.error().message);
      return nullptr;
    }
    parts.source = make_remote_source(loop_, std::move(*endpoint), settings);
  } else {
    parts.source = make_local_source(loop_, broker_, settings.queue);
  }
  parts.sink = (settings.path.empty() ? make_sql_sink : make_http_sink)(loop_, settings, backend);
  parts.backend = std::move(backend);
  if (!settings.invalidates.empty()) parts.purge = purge_;
  return std::make_unique<Drain>(loop_, settings, std::move(parts));
}

void Drains::visit_drains(const std::function<void(Drain&)>& visit) {
  loop_.run_and_wait([&] {
    for (const auto& drain : running_) visit(*drain);
  });
}

bool Drains::set_suspended(const std::string& name, bool suspended) {
  bool found = false;
  visit_drains([&](Drain& drain) {
    if (drain.settings().name != name) return;
    found = true;
    suspended_names_.erase(name);
    if (suspended) suspended_names_.insert(name);
    drain.set_suspended(suspended);
  });
  return found;
}

bool Drains::finished() const {
  const std::lock_guard lock(mutex_);
  return running_.empty() && finishing_.empty();
}

void Drains::report(base::Report& report) const {
  const std::lock_guard lock(mutex_);
  for (const auto& drain : running_) drain->report(report);
}

base::Result<std::vector<std::string>> check_live(const DrainSettings& settings,
                                                  const backend::Backends& backends) {
  std::vector<base::Result<std::string>> findings;
  if (settings.remote) findings.push_back(check_remote_source(*settings.remote));
  if (settings.path.empty()) {
    findings.push_back(check_sql_sink(settings, backends.find(settings.backend)));
  } else {
    findings.emplace_back(fmt::format("POST {}, at least once", settings.path));
  }
  std::vector<std::string> lines;
  for (const auto& finding : findings) {
    if (!finding) return base::fail("drain {}: {}", settings.name, finding.error().message);
    lines.push_back(fmt::format("drain {}: {}", settings.name, *finding));
  }
  return lines;
}

}  // namespace stockade::drain
