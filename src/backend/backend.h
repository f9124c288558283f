#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "backend/budget.h"
#include "base/error.h"
#include "base/metrics.h"
#include "net/tls.h"

namespace stockade::backend {

enum class BackendKind { http, postgres, sqlite };

// The kind that a URL's scheme names. The error does not repeat the URL.
base::Result<BackendKind> kind_of_url(std::string_view url);

struct BackendSettings {
  std::string name;
  BackendKind kind = BackendKind::http;
  std::vector<std::string> urls;  // Several only for HTTP. They may hold passwords.
  net::TlsTrust tls;
  std::string listen_url;  // PostgreSQL: where to LISTEN, when `urls` leads to a pooler.
  base::Duration connect_timeout = 5s;
  base::Duration connection_lifetime = 30min;  // PostgreSQL.
  std::string health_check;                    // HTTP: a path, or empty for none.
  size_t max_private_connections = 1'000;      // HTTP.

  // A running backend takes changes to these two. A change above makes a new backend.
  base::Duration timeout = 30s;
  BudgetSettings budget;

  // Set by the registry: that of the backend which this one replaces on the same server.
  std::shared_ptr<Budget> inherited_budget;

  bool operator==(const BackendSettings&) const = default;
};

// Something that Stockade protects. Thread-safe, and may be destroyed on any thread.
class Backend {
 public:
  explicit Backend(const BackendSettings& settings);
  virtual ~Backend() = default;

  const std::string& name() const { return name_; }
  BackendKind kind() const { return kind_; }
  Budget& budget() const { return *budget_; }

  // For one operation. Read it each time: a reload may change it.
  base::Duration timeout() const { return timeout_.load(std::memory_order_relaxed); }

  base::Duration get_max_wait() const { return max_wait_.load(std::memory_order_relaxed); }

  // HTTP requests, routes' statements and drains' transactions that were really sent.
  uint64_t operations() const { return operations_.value(); }
  void count_operations(uint64_t count = 1) { operations_.add(count); }

  // Whether the backend can be reached now. It blocks, so call it from no loop.
  virtual base::Result<> check() = 0;

  // Takes the new `timeout` and `budget`. The first call puts the backend in service.
  virtual void configure(const BackendSettings& settings);

  // Refuses waiting and later work. Once it returns, nothing more is posted to any caller's loop.
  virtual void close() { budget_->close(); }

  // Adds one group of kind "backend".
  void report(base::Report& report) const;

 protected:
  virtual void report_details(base::MetricGroup& /*group*/) const {}

 private:
  const std::string name_;
  const BackendKind kind_;
  const std::shared_ptr<Budget> budget_;
  std::atomic<base::Duration> timeout_;
  std::atomic<base::Duration> max_wait_;
  base::Counter operations_;
};

}  // namespace stockade::backend
