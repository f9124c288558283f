#include "app/demo/front.h"

#include <mutex>

#include "app/server.h"
#include "net/http_server.h"
#include "net/workers.h"

namespace stockade::app {
namespace {

class UnprotectedFront : public Front, public net::Handler {
 public:
  explicit UnprotectedFront(const Shop& shop) : file_(shop.database_file()) {
    for (size_t i = 0; i < available_cores(); ++i)
      loops_.push_back(std::make_unique<net::Loop>("unprotected"));
  }

  ~UnprotectedFront() override { abandon_ = true; }

  base::Result<> listen() {
    auto server =
        net::HttpServer::listen("shop", {.address = *net::Address::parse("127.0.0.1:0")}, loops_, *this);
    if (!server) return std::unexpected(server.error());
    server_ = std::move(*server);
    return {};
  }

  std::string url() const override { return "http://" + server_->address().text(); }

  BackendLoad load() const override {
    const std::lock_guard lock(mutex_);
    return load_;
  }

  void handle(net::Exchange exchange) override {
    if (!take_connection()) return exchange.respond_error(503, "too many connections");
    const net::Request& request = exchange.request();
    const bool writes = request.method == "POST";
    const std::string_view sql = writes                              ? Shop::review_sql
                                 : request.path() == "/best-sellers" ? Shop::best_sellers_sql
                                                                     : Shop::also_bought_sql;
    std::string argument(writes ? request.body : request.path().substr(request.path().rfind('/') + 1));
    workers_.submit([this, sql, argument = std::move(argument), exchange = std::move(exchange)]() mutable {
      thread_local ShopConnection connection(file_, &abandon_);
      auto rows = connection.run(sql, argument);
      return_connection();
      net::Loop& loop = exchange.loop();
      loop.post([rows = std::move(rows), exchange = std::move(exchange)]() mutable {
        if (!rows) return exchange.respond_error(503, rows.error().message);
        exchange.respond({.body = *rows});
      });
    });
  }

 private:
  bool take_connection() {
    const std::lock_guard lock(mutex_);
    if (load_.running == unprotected_connections) return false;
    ++load_.operations;
    load_.peak = std::max(load_.peak, ++load_.running);
    return true;
  }

  void return_connection() {
    const std::lock_guard lock(mutex_);
    --load_.running;
  }

  const std::string file_;
  std::atomic<bool> abandon_ = false;
  mutable std::mutex mutex_;
  BackendLoad load_;  // Guarded by mutex_.
  net::Loops loops_;
  net::Workers workers_{"query", unprotected_connections};
  std::unique_ptr<net::HttpServer> server_;
};

class StockadeFront : public Front {
 public:
  explicit StockadeFront(std::unique_ptr<Server> server) : server_(std::move(server)) {}
  ~StockadeFront() override { server_->shut_down(); }

  std::string url() const override { return server_->url("gateway"); }

  BackendLoad load() const override {
    BackendLoad load;
    for (const base::MetricGroup& group : server_->report().groups) {
      if (group.kind != "backend") continue;
      for (const auto& [name, help, value] : group.metrics) {
        if (name == "operations") load.operations = std::get<uint64_t>(value);
        if (name == "in_use") load.running = static_cast<size_t>(std::get<double>(value));
        if (name == "peak_in_use") load.peak = static_cast<size_t>(std::get<double>(value));
      }
    }
    return load;
  }

 private:
  const std::unique_ptr<Server> server_;
};

}  // namespace

base::Result<std::unique_ptr<Front>> start_unprotected(const Shop& shop) {
  auto front = std::make_unique<UnprotectedFront>(shop);
  if (const auto listening = front->listen(); !listening) return std::unexpected(listening.error());
  return front;
}

base::Result<std::unique_ptr<Front>> start_stockade(const Shop& shop, bool takes_reviews) {
  auto config = shop.stockade_config(takes_reviews);
  if (!config) return std::unexpected(config.error());
  auto server = Server::start(std::move(*config));
  if (!server) return std::unexpected(server.error());
  return std::make_unique<StockadeFront>(std::move(*server));
}

}  // namespace stockade::app
