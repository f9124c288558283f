#include <gtest/gtest.h>
#include <unistd.h>

#include <future>

#include "backend/sqlite/sqlite_backend.h"
#include "net/error_reply.h"

namespace stockade::backend {
namespace {

using ValueKind = SqlValue::Kind;

SqlValue url_text(std::string text) { return {ValueKind::text, std::move(text)}; }

class SqliteBackendTest : public testing::Test {
 protected:
  SqliteBackendTest() {
    ::close(mkstemp(file.data()));
    settings.urls = {"sqlite:" + file};
    backend = make_sqlite_backend(settings).value();
    commit(
        {"create table users (id integer primary key, name text unique, age integer check (age >= 0), admin "
         "boolean)",
         "create index by_age on users (age)",
         "insert into users values (7, '007', 30, 1), (8, '7', null, 0)"});
  }

  ~SqliteBackendTest() override {
    backend->close();
    unlink(file.c_str());
  }

  Permit permit() { return backend->budget().make_lane()->try_acquire().value(); }

  void commit(std::initializer_list<std::string> statements) {
    Permit held = permit();
    const auto transaction = backend->begin(held).value();
    for (const std::string& sql : statements) ASSERT_TRUE(transaction->run_one({.sql = sql})) << sql;
    ASSERT_TRUE(transaction->commit());
  }

  // All in one turn of the loop.
  std::vector<SqlReply> call_all(SqlRoute& route, const std::vector<std::vector<SqlValue>>& calls) {
    std::vector<std::promise<SqlReply>> promises(calls.size());
    std::vector<std::future<SqlReply>> futures;
    futures.reserve(calls.size());
    for (auto& promise : promises) futures.push_back(promise.get_future());
    loop.run_and_wait([&] {
      for (auto next = promises.begin(); const auto& values : calls) {
        route.call(values, Priority::live, loop, [promise = std::move(*next++)](SqlReply reply) mutable {
          promise.set_value(std::move(reply));
        });
      }
    });
    std::vector<SqlReply> replies;
    replies.reserve(calls.size());
    for (auto& future : futures) replies.push_back(future.get());
    return replies;
  }

  std::string call(SqlRouteSettings route, const std::vector<SqlValue>& values = {}) {
    route.params.resize(values.size(), "p");
    const SqlReply reply = call_all(*backend->prepare(route).value(), {values}).front();
    return fmt::format("{} {}", reply.status, reply.body);
  }

  std::string file = testing::TempDir() + "stockade-XXXXXX";
  BackendSettings settings{.name = "db", .kind = BackendKind::sqlite};
  net::Loop loop{"test"};
  std::shared_ptr<SqlBackend> backend;
};

TEST_F(SqliteBackendTest, WritesValuesExactly) {
  EXPECT_EQ(
      call({.sql = "select 9223372036854775807 i, 0.1 r, 1e999 big, x'00ff' b, x'' e, 'a\"' t, null n"}),
      R"(200 [{"i":9223372036854775807,"r":0.1,"big":"Infinity","b":"\\x00ff","e":"\\x","t":"a\"","n":null}])");
  EXPECT_EQ(call({.sql = "select * from users where id = $1", .returns = Returns::one}, {url_text("7")}),
            R"(200 {"id":7,"name":"007","age":30,"admin":true})");
  EXPECT_EQ(call({.sql = "select id from users where id = ?", .returns = Returns::one}, {url_text("9")}),
            "404 " + net::error_body("not found"));
}

TEST_F(SqliteBackendTest, BindsByNumberAndKeepsTextApart) {
  EXPECT_EQ(call({.sql = "select $2 b, $1 a"}, {url_text("007"), url_text("1.5")}),
            R"(200 [{"b":1.5,"a":"007"}])");
  EXPECT_EQ(call({.sql = "select id from users where name = $1"}, {url_text("7")}), R"(200 [{"id":8}])");
  EXPECT_EQ(call({.sql = "select $1 a, $2 b"},
                 {{ValueKind::number, "12345678901234567890123"}, {ValueKind::string, "1"}}),
            R"(200 [{"a":"12345678901234567890123","b":"1"}])");
  EXPECT_EQ(call({.sql = "select $1"}, {url_text("\xff")}),
            "400 " + net::error_body("the value of 'p' is not valid"));
}

TEST_F(SqliteBackendTest, RefusesParametersThatWouldTakeEachOthersValues) {
  const auto fault = [&](std::string sql) {
    const auto checked = backend->prepare({.sql = std::move(sql), .params = {"a", "b"}}).value()->check();
    return checked ? "" : checked.error().message;
  };
  EXPECT_TRUE(fault("select $2::int, $1::int").contains("no :: casts"));
  EXPECT_TRUE(fault("select $2, ?").contains("mixes"));
  EXPECT_EQ(fault("select ?, ?"), "");
}

TEST_F(SqliteBackendTest, SpellsOnlyIntegerKeysOneWay) {
  const auto spelling = [&](std::string sql) {
    const auto route = backend->prepare({.sql = std::move(sql), .params = {"p"}}).value();
    call_all(*route, {{url_text("1")}});
    SqlValue value = url_text("007");
    route->canonicalize(0, value);
    return value.text;
  };
  EXPECT_EQ(spelling("select * from users where id = $1"), "7");
  EXPECT_EQ(spelling("select * from users where age = $1"), "7");
  EXPECT_EQ(spelling("select * from users where name = $1"), "007");
  EXPECT_EQ(spelling("select $1, * from users where id = $1"), "007");
  EXPECT_EQ(spelling("select * from users where id = $1 and name = $1"), "007");
}

TEST_F(SqliteBackendTest, GivesWritesTheirStatuses) {
  const SqlRouteSettings rename{
      .sql = "update users set name = $2 where id = $1", .read_only = false, .returns = Returns::one};
  EXPECT_EQ(call(rename, {url_text("7"), url_text("bond")}), "204 ");
  EXPECT_TRUE(call(rename, {url_text("9"), url_text("q")}).starts_with("404"));
  EXPECT_TRUE(call(rename, {url_text("8"), url_text("bond")}).starts_with("409"));
  EXPECT_TRUE(call({.sql = "update users set age = -1", .read_only = false}).starts_with("400"));
  EXPECT_EQ(call({.sql = "delete from users where id = 8 returning id", .read_only = false}),
            R"(200 [{"id":8}])");
}

TEST_F(SqliteBackendTest, AReadCannotWrite) {
  for (const char* sql :
       {"delete from users returning id", "begin", "pragma user_version = 3", "attach ':memory:' as other"}) {
    EXPECT_TRUE(call({.sql = sql}).starts_with("500")) << sql;
    EXPECT_FALSE(backend->prepare({.sql = sql}).value()->check()) << sql;
  }
  EXPECT_EQ(call({.sql = "select count(*) n from users"}), R"(200 [{"n":2}])");
}

TEST_F(SqliteBackendTest, BoundsTimeAndSize) {
  const std::string endless = "with recursive n(i) as (select 1 union all select i + 1 from n) ";
  EXPECT_EQ(call({.sql = endless + "select i from n", .max_result_bytes = 1000}),
            "500 " + net::error_body("the result is too large"));
  settings.timeout = 20ms;
  backend->configure(settings);
  EXPECT_TRUE(call({.sql = endless + "select max(i) from n"}).starts_with("504"));
}

TEST_F(SqliteBackendTest, BatchesUnderOnePermitAndKeepsErrorsApart) {
  const auto route =
      backend->prepare({.sql = "select json($1) j", .params = {"p"}, .returns = Returns::one}).value();
  std::vector<std::vector<SqlValue>> calls;
  calls.reserve(1000);
  for (int i = 0; i < 1000; ++i) calls.push_back({url_text(i % 100 == 50 ? "[" : fmt::format("[{}]", i))});
  for (int i = 0; const SqlReply& reply : call_all(*route, calls)) {
    EXPECT_EQ(reply.body,
              i % 100 == 50 ? net::error_body("a value is not valid") : fmt::format(R"({{"j":"[{}]"}})", i));
    ++i;
  }
  base::Report report;
  backend->report(report);
  const auto batched = std::ranges::find(report.groups.front().metrics, "batched", &base::Metric::name);
  EXPECT_GT(std::get<base::Metric::Count>(batched->value), 500U);
}

TEST_F(SqliteBackendTest, TransactionsClassifyFaultsAndRollBack) {
  Permit held = permit();
  auto transaction = backend->begin(held).value();
  const auto failed = transaction->run(std::vector<SqlStatement>{
      {.sql = "insert into users (id) values (1)"}, {.sql = "insert into users (id) values (7)"}});
  EXPECT_EQ(failed.error().statement, 1U);
  EXPECT_EQ(failed.error().fault, SqlFault::own);
  EXPECT_EQ(failed.error().code, "SQLITE_CONSTRAINT_PRIMARYKEY");
  EXPECT_EQ(transaction->run_one({.sql = "select * from missing"}).error().fault, SqlFault::setup);
  transaction.reset();
  EXPECT_EQ(call({.sql = "select count(*) n from users"}), R"(200 [{"n":2}])");
}

TEST_F(SqliteBackendTest, AMissingFileIsAnOutageAndIsNotCreated) {
  unlink(file.c_str());
  EXPECT_TRUE(call({.sql = "select 1"}).starts_with("503"));
  EXPECT_TRUE(backend->check().error().message.contains("No such file"));
  EXPECT_NE(access(file.c_str(), F_OK), 0);
}

}  // namespace
}  // namespace stockade::backend
