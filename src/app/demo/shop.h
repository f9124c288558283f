#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "app/config/config.h"
#include "base/error.h"

struct sqlite3;

namespace stockade::app {

// A connection to the shop's database, for one thread at a time.
class ShopConnection {
 public:
  // Statements are interrupted once `abandon` is set.
  explicit ShopConnection(const std::string& file, const std::atomic<bool>* abandon = nullptr);

  // Runs each statement with `argument` as $1, and returns their rows as lines of text.
  base::Result<std::string> run(std::string_view sql, std::string_view argument = {});

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// The demo's application: a SQLite database of orders, in a temporary folder that goes with it.
class Shop {
 public:
  static constexpr size_t products = 2000;
  static constexpr size_t orders = 100'000;
  static constexpr size_t budget = 4;

  static constexpr std::string_view best_sellers_sql =
      "select product, sum(quantity * cents) as revenue from orders "
      "group by product order by revenue desc limit 10";
  static constexpr std::string_view also_bought_sql =
      "select theirs.product, count(*) as times from orders mine join orders theirs using (customer) "
      "where mine.product = $1 group by theirs.product order by times desc limit 5";
  static constexpr std::string_view review_sql =
      "insert into reviews (product, stars) values ($1 ->> 'product', $1 ->> 'stars')";

  static base::Result<std::unique_ptr<Shop>> open();
  ~Shop();

  std::string database_file() const { return folder_ + "/shop.db"; }
  // Stockade in front of the shop, on free loopback ports unless `admin` names one. The drain is there only
  // if it `takes_reviews`, so that its first look at the database is not counted against a herd of reads.
  base::Result<Config> stockade_config(bool takes_reviews, std::string_view admin = "127.0.0.1:0") const;

  // What `sql` takes with the database to itself.
  base::Duration time_alone(std::string_view sql);
  uint64_t review_count();

  // An outage for writers, as a migration makes one: the write lock is held from one call to the other.
  base::Result<> begin_outage();
  void end_outage();

 private:
  explicit Shop(std::string folder) : folder_(std::move(folder)), connection_(database_file()) {}

  const std::string folder_;
  ShopConnection connection_;
};

}  // namespace stockade::app
