#include "app/demo/shop.h"

#include <sqlite3.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace stockade::app {
namespace {

constexpr int lock_wait_milliseconds = 250;

constexpr std::string_view shop_schema = R"(
  pragma journal_mode = wal;
  create table orders (id integer primary key, customer integer, product integer, quantity integer,
                       cents integer);
  with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < {})
    insert into orders select n, abs(random() % 3000), 1 + abs(random() % {}), 1 + n % 3, 500 + n % 9000
    from numbers;
  create index by_product on orders (product);
  create index by_customer on orders (customer, product);
  create table reviews (product integer not null, stars integer not null check (stars between 1 and 5));
  pragma wal_checkpoint(truncate))";

constexpr std::string_view shop_config = R"(
[gateway]
listen = "127.0.0.1:0"
[sqs]
listen = "127.0.0.1:0"
[admin]
listen = "{admin}"

[backends.shop]
url = "sqlite:shop.db"
max_concurrency = {budget}

[[routes]]
path = "/best-sellers"
backend = "shop"
sql = "{best_sellers}"
ttl = "20s"

[[routes]]
path = "/also-bought/{{product}}"
backend = "shop"
sql = "{also_bought}"
params = ["product"]
ttl = "5s"

[[routes]]
path = "/export"
backend = "shop"
sql = "select * from orders limit 20"
ttl = "1s"
admission = {{ rate = "20/s", burst = 40, per = "client" }}
)";

constexpr std::string_view reviews_config = R"(
[[routes]]
method = "POST"
path = "/reviews"
queue = "reviews"

[[drains]]
queue = "reviews"
backend = "shop"
table = "reviews"
)";

}  // namespace

ShopConnection::ShopConnection(const std::string& file, const std::atomic<bool>* abandon)
    : handle_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  // A failure shows in the first statement.
  sqlite3_open(file.c_str(), &opened);
  handle_.reset(opened);
  sqlite3_busy_timeout(opened, lock_wait_milliseconds);
  if (abandon == nullptr) return;
  const auto is_set = [](void* flag) -> int { return static_cast<std::atomic<bool>*>(flag)->load() ? 1 : 0; };
  sqlite3_progress_handler(opened, 10'000, is_set, const_cast<std::atomic<bool>*>(abandon));
}

base::Result<std::string> ShopConnection::run(std::string_view sql, std::string_view argument) {
  std::string rows;
  for (const char* rest = sql.data(); rest != sql.end();) {
    sqlite3_stmt* prepared = nullptr;
    int status =
        sqlite3_prepare_v2(handle_.get(), rest, static_cast<int>(sql.end() - rest), &prepared, &rest);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
    if (status == SQLITE_OK) {
      sqlite3_bind_text64(prepared, 1, argument.data(), argument.size(), SQLITE_STATIC, SQLITE_UTF8);
      while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
        for (int column = 0; column < sqlite3_column_count(prepared); ++column)
          rows += fmt::format("{} ", sqlite3_column_int64(prepared, column));
        rows += '\n';
      }
    }
    if (status != SQLITE_DONE) return base::fail("the shop's database: {}", sqlite3_errmsg(handle_.get()));
  }
  return rows;
}

base::Result<std::unique_ptr<Shop>> Shop::open() {
  const char* temporary = std::getenv("TMPDIR");
  const std::string parent = temporary != nullptr && *temporary != '\0' ? temporary : "/tmp";
  std::string folder = parent + "/stockade-demo-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return base::fail("cannot make a folder in {}: {}; set TMPDIR", parent, base::describe_errno(errno));
  std::unique_ptr<Shop> shop(new Shop(std::move(folder)));
  if (const auto made = shop->connection_.run(fmt::format(shop_schema, orders, products)); !made)
    return std::unexpected(made.error());
  return shop;
}

Shop::~Shop() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

base::Result<Config> Shop::stockade_config(bool takes_reviews, std::string_view admin) const {
  std::string toml =
      fmt::format(shop_config, fmt::arg("admin", admin), fmt::arg("budget", budget),
                  fmt::arg("best_sellers", best_sellers_sql), fmt::arg("also_bought", also_bought_sql));
  if (takes_reviews) toml += reviews_config;
  return parse_config(toml, folder_ + "/stockade.toml");
}

base::Duration Shop::time_alone(std::string_view sql) {
  base::Duration least = base::Duration::max();
  for (int round = 0; round < 3; ++round) {
    const base::Instant started = base::now();
    if (connection_.run(sql, "1")) least = std::min(least, base::now() - started);
  }
  return least;
}

uint64_t Shop::review_count() {
  const std::string row = connection_.run("select count(*) from reviews").value_or("");
  return base::parse_number<uint64_t>(base::trim(row)).value_or(0);
}

base::Result<> Shop::begin_outage() {
  const auto locked = connection_.run("pragma busy_timeout = 10000; begin immediate");
  if (!locked) return std::unexpected(locked.error());
  return {};
}

void Shop::end_outage() {
  // It fails only if there was no outage.
  std::ignore = connection_.run("rollback");
}

}  // namespace stockade::app
