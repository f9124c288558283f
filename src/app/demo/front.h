#pragma once

#include <memory>
#include <string>

#include "app/demo/shop.h"

namespace stockade::app {

struct BackendLoad {
  uint64_t operations = 0;
  size_t running = 0;
  size_t peak = 0;
};

// An HTTP server that stands in front of the shop's database.
class Front {
 public:
  virtual ~Front() = default;

  virtual std::string url() const = 0;
  virtual BackendLoad load() const = 0;
};

// PostgreSQL's default, and a usual size for a pool of threads.
inline constexpr size_t unprotected_connections = 100;

// The usual application: one query for each request, and 503 when it runs out of connections or a query
// fails.
base::Result<std::unique_ptr<Front>> start_unprotected(const Shop& shop);

base::Result<std::unique_ptr<Front>> start_stockade(const Shop& shop, bool takes_reviews);

}  // namespace stockade::app
