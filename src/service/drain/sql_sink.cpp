#include <future>

#include "net/workers.h"
#include "service/drain/sinks.h"
#include "service/drain/sql_batch.h"

namespace stockade::drain {
namespace {

std::shared_ptr<backend::SqlBackend> as_sql(const std::shared_ptr<backend::Backend>& backend) {
  return std::static_pointer_cast<backend::SqlBackend>(backend);
}

class SqlSink final : public Sink {
 public:
  SqlSink(net::Loop& loop, const DrainSettings& settings, const std::shared_ptr<backend::Backend>& backend)
      : loop_(loop), target_(settings, as_sql(backend)), workers_("drain", settings.concurrency) {}

  bool needs_preparing() const override { return true; }

  void write(std::shared_ptr<const Batch> batch, backend::Permit permit, Done done) override {
    workers_.submit(
        [this, batch = std::move(batch), permit = std::move(permit), done = std::move(done)]() mutable {
          BatchResult outcome = write_sql_batch(target_, *batch, permit);
          permit.release();
          loop_.post(
              [done = std::move(done), outcome = std::move(outcome)]() mutable { done(std::move(outcome)); });
        });
  }

  void note_source(const SourceStatus& status) override { target_.note_source(status); }

 private:
  net::Loop& loop_;
  SqlTarget target_;
  net::Workers workers_;  // Last, so that its jobs end first.
};

}  // namespace

std::unique_ptr<Sink> make_sql_sink(net::Loop& loop, const DrainSettings& settings,
                                    const std::shared_ptr<backend::Backend>& backend) {
  return std::make_unique<SqlSink>(loop, settings, backend);
}

base::Result<std::string> check_sql_sink(const DrainSettings& settings,
                                         const std::shared_ptr<backend::Backend>& backend) {
  net::Loop loop("check");
  std::promise<backend::Grant> promised;
  loop.run_and_wait([&] {
    backend->budget().make_lane()->acquire(
        backend::Priority::live, loop, [&](backend::Grant grant) { promised.set_value(std::move(grant)); });
  });
  backend::Grant grant = promised.get_future().get();
  loop.stop();
  if (!grant) return base::fail("{}", policy::describe(grant.error()));
  const auto plan = SqlTarget(settings, as_sql(backend)).rehearse(*grant);
  if (!plan) return base::fail("{}", plan.error().message);
  return fmt::format("{}, {}", (*plan)->summary, settings.exactly_once ? "exactly once" : "at least once");
}

}  // namespace stockade::drain
