#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "backend/backend.h"

namespace stockade::backend {

// Makes a backend of any kind. It connects to nothing yet, so a backend that is down is no error.
base::Result<std::shared_ptr<Backend>> make_backend(const BackendSettings& settings);

// The backends of one configuration, by name. Cheap to copy.
class Backends {
 public:
  // Null if there is none of that name, or it is no `Kind`: find<SqlBackend>("db").
  template <class Kind = Backend>
  std::shared_ptr<Kind> find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : std::dynamic_pointer_cast<Kind>(found->second.backend);
  }

  std::vector<std::shared_ptr<Backend>> all() const;

 private:
  friend class Registry;

  struct Entry {
    BackendSettings settings;
    std::shared_ptr<Backend> backend;
  };
  std::map<std::string, Entry, std::less<>> entries_;
};

// Carries backends from one configuration to the next. To start or reload: `prepare`, build the gateway and
// the drains on the result, and `apply` it if all went well. Thread-safe.
class Registry {
 public:
  ~Registry() { close(); }

  // Changes nothing that is running. A backend whose address is unchanged is the same object as before.
  base::Result<Backends> prepare(std::span<const BackendSettings> settings) const;

  // A backend that is left out lives on until its last user lets go.
  void apply(Backends backends);

  Backends current() const;
  void report(base::Report& report) const;

  // Closes every backend that is still alive. Call it before the loops stop.
  void close();

 private:
  mutable std::mutex mutex_;  // Guards all below.
  Backends current_;
  std::vector<std::weak_ptr<Backend>> retired_;
};

}  // namespace stockade::backend
