#include "backend/postgres/postgres_backend.h"

#include "backend/background.h"
#include "backend/postgres/listener.h"
#include "backend/postgres/route.h"
#include "backend/postgres/transaction.h"
#include "backend/sql/tokens.h"

namespace stockade::backend {
namespace {

// The server cuts a longer name short, and the notification would then match nothing.
constexpr size_t longest_channel = 63;

class PostgresBackend final : public SqlBackend, public std::enable_shared_from_this<PostgresBackend> {
 public:
  explicit PostgresBackend(const BackendSettings& settings)
      : SqlBackend(settings),
        pool_(postgres::Pool::make(settings, budget().shared_from_this())),
        listen_{.url = settings.listen_url.empty() ? settings.urls.front() : settings.listen_url,
                .ca_file = settings.tls.ca_file,
                .timeout = settings.connect_timeout} {}

  base::Result<> check() override {
    const auto session = postgres::Session::open(pool_);
    if (!session) return base::fail("{}", session.error().message);
    return {};
  }

  base::Result<std::shared_ptr<SqlRoute>> prepare(const SqlRouteSettings& settings) override {
    if (auto checked = check_statement_text(settings, true); !checked)
      return std::unexpected(checked.error());
    return std::make_shared<postgres::Route>(shared_from_this(), settings, pool_, tally_);
  }

  SqlResult<std::unique_ptr<SqlTransaction>> begin(Permit& permit) override {
    auto transaction = postgres::begin_transaction(pool_, timeout(), permit);
    if (transaction) count_operations();
    return transaction;
  }

  base::Result<std::unique_ptr<Subscription>> subscribe(std::vector<std::string> channels,
                                                        NotifyHandlers handlers) override {
    for (const std::string& channel : channels) {
      if (channel.empty() || channel.size() > longest_channel || channel.contains('\0')) {
        return base::fail("a channel's name must have 1 to {} bytes", longest_channel);
      }
    }
    return postgres::listen({.backend_name = name(), .connect = listen_, .channels = std::move(channels)},
                            pool_, budget(), std::move(handlers));
  }

  void close() override {
    SqlBackend::close();
    background_loop().run_and_wait([this] { pool_->close(); });
  }

 private:
  void report_details(base::MetricGroup& group) const override {
    pool_->report(group);
    group.counter("wrapped_batches", "Batches sent as one statement.", tally_.wrapped_batches)
        .counter("pipelined_batches", "Batches sent as a statement a request.", tally_.pipelined_batches)
        .counter("split_batches", "Wrapped batches that failed, and were run again request by request.",
                 tally_.split_batches);
  }

  const std::shared_ptr<postgres::Pool> pool_;
  const postgres::ConnectSettings listen_;
  postgres::Tally tally_;
};

}  // namespace

base::Result<> check_postgres_url(const std::string& url) { return postgres::check_url(url); }

base::Result<std::shared_ptr<SqlBackend>> make_postgres_backend(const BackendSettings& settings) {
  if (auto checked = check_postgres_url(settings.urls.front()); !checked)
    return std::unexpected(checked.error());
  return std::make_shared<PostgresBackend>(settings);
}

}  // namespace stockade::backend
