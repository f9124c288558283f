#include "app/config/section.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "app/config/environment.h"
#include "app/storm/latencies.h"
#include "base/text.h"

namespace stockade::app {
namespace {

struct Sample {
  std::optional<std::string> url;
  std::optional<size_t> count;
  std::optional<base::Duration> timeout;
  std::optional<uint64_t> size;
  std::optional<std::string> file;
  std::optional<int> mode;
  std::vector<std::string> params;

  bool operator==(const Sample&) const = default;
};

base::Result<Sample> read_sample(std::string_view toml) {
  Sample sample;
  const auto read = read_sections(toml, "etc/s.toml", [&](const Section& root) {
    for (const Section& backend : root.named_tables("backends")) {
      backend.require("url", R"("sqlite:app.db")");
      sample.url = backend.text("url");
      sample.count = backend.number("max_concurrency", 1, 100);
      sample.timeout = backend.duration("timeout", 1ms, 1h);
      sample.size = backend.bytes("size");
      sample.file = backend.path("file");
      sample.mode = backend.choice<int>("mode", {{"one", 1}, {"many", 2}});
    }
    for (const Section& route : root.table_list("routes"))
      sample.params = route.texts("params").value_or(sample.params);
  });
  if (!read) return std::unexpected(read.error());
  return sample;
}

std::string faults_in(std::string_view toml) {
  const auto sample = read_sample(toml);
  return sample ? "none" : sample.error().message;
}

TEST(Section, ReadsEachType) {
  setenv("SECTION_TEST_COUNT", "7", 1);
  const auto sample = read_sample(R"(
    [backends.db]
    url = "x"
    max_concurrency = "${SECTION_TEST_COUNT}"
    timeout = "1m30s"
    size = "2 MiB"
    file = "ca.pem"
    mode = "MANY"
    [[routes]]
    params = "id")");
  EXPECT_EQ(sample.value(), (Sample{"x", 7, 90s, 2 * base::mib, "etc/ca.pem", 2, {"id"}}));
}

TEST(Section, ByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_EQ(read_sample("\xEF\xBB\xBF[backends.db]\r\n\r\nurl = '''\r\na\r\nb'''\r\n").value(),
            read_sample("[backends.db]\nurl = '''\na\nb'''").value());
}

TEST(Section, ReportsEveryFaultInTheFilesOrder) {
  EXPECT_EQ(faults_in("[backends.db]\nmax_concurency = 3\ntimeout = 30\nmode = 'mny'\n[[route]]\n"),
            "etc/s.toml:1: backends.db.url: missing; add a line such as url = \"sqlite:app.db\"\n"
            "etc/s.toml:2: backends.db.max_concurency: unknown key here; did you mean \"max_concurrency\"?\n"
            "etc/s.toml:3: backends.db.timeout: a duration needs a unit and quotes: \"30s\" or \"30ms\"\n"
            "etc/s.toml:4: backends.db.mode: unknown value; did you mean \"many\"?\n"
            "etc/s.toml:5: route: unknown key here; did you mean \"routes\"?");
}

TEST(Section, NamesTheLikelyFix) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"[routes]", ":1: routes: expected a list of tables; write [[routes]]"},
      {"[backends]\nurl = 'x'",
       ":2: backends.url: this belongs under a name of your choice: [backends.NAME]"},
      {"[[routes]]\n[[routes]]\nparams = [1]", ":3: routes[2].params: expected text in quotes"},
      {"[[routes]]\nzzz = 1", "the choices are params"},
      {"[backends.a]\nmax_concurrency = 101", "too large; the most is 100"},
      {"[backends.a]\nmax_concurrency = 1.5", "expected a whole number"},
      {"[backends.a]\ntimeout = '2h'", "too large; the most is 60m"},
      {"[backends.a]\ntimeout = 30s", "take quotes"},
      {"[backends.a]\nurl = “x”", "use straight quotes"},
      {"[backends.a]\nurl: 'x'", "key = \"value\""},
      {"[backends.a]\nurl = '${SECTION_TEST_UNSET}'", "SECTION_TEST_UNSET is not set"},
      {std::string_view("\xFF\xFE[\0", 4), "save it as UTF-8"},
  };
  for (const auto& [toml, expected] : cases)
    EXPECT_TRUE(faults_in(toml).contains(expected)) << faults_in(toml);
}

TEST(Section, NeverRepeatsAValue) {
  for (const char* line :
       {"url = hunter2", "url = \"hunter2", "url = thunter2", "url = ['hunter2']", "timeout = 'hunter2'",
        "mode = 'hunter2'", "size = 'hunter2'", "other = 'hunter2'"}) {
    const std::string faults = faults_in(std::string("[backends.a]\n") + line);
    EXPECT_TRUE(faults.contains(":2: ") && !faults.contains("hun")) << faults;
  }
}

TEST(Environment, ExpandsNamesAndLeavesSqlAlone) {
  setenv("ENVIRONMENT_TEST", "${ENVIRONMENT_TEST}!", 1);
  EXPECT_EQ(expand_environment("a${ENVIRONMENT_TEST}b").value(), "a${ENVIRONMENT_TEST}!b");
  EXPECT_EQ(expand_environment("${ENVIRONMENT_TEST_UNSET:-a:b}").value(), "a:b");
  EXPECT_EQ(expand_environment("$${NAME}").value(), "${NAME}");
  constexpr std::string_view sql = R"(select $1, $${"a": 1}$$, '${', $${1,2}$$)";
  EXPECT_EQ(expand_environment(sql).value(), sql);
}

TEST(Units, ParseWhatPeopleWrite) {
  EXPECT_EQ(parse_duration("1.5s").value(), 1500ms);
  EXPECT_EQ(parse_duration(" 1h 30MIN ").value(), 90min);
  EXPECT_EQ(parse_duration("0").value(), 0s);
  EXPECT_EQ(parse_bytes("1.5kb").value(), 1500U);
  EXPECT_EQ(parse_bytes("64KiB").value(), 65536U);
  EXPECT_EQ(parse_rate("120/m").value(), 2);
  EXPECT_EQ(parse_rate("5 / 10s").value(), 0.5);
}

TEST(Units, RefuseTheRest) {
  for (const char* text : {"", "5", "s", "-1s", "1,5s", "1.2.3s", "5 parsecs", "99999999999999999999d"})
    EXPECT_FALSE(parse_duration(text)) << text;
  for (const char* text : {"", "MiB", "-1", "1MiB2", "9999999999TiB"})
    EXPECT_FALSE(parse_bytes(text)) << text;
  for (const char* text : {"", "50", "50/", "0/s", "5/0s", "5/0", "/s"})
    EXPECT_FALSE(parse_rate(text)) << text;
}

TEST(Latencies, QuantilesAreWithinOnePercent) {
  Latencies odd;
  Latencies all;
  for (int i = 1; i <= 1000; ++i) (i % 2 == 0 ? all : odd).record(i * 1ms);
  all.merge(odd);
  EXPECT_NEAR(base::to_seconds(all.quantile(0.5)), 0.5, 0.005);
  EXPECT_NEAR(base::to_seconds(all.quantile(0.99)), 0.99, 0.01);
  EXPECT_EQ(all.quantile(1), 1s);
  EXPECT_EQ(all.count_up_to(10ms), 10U);
  EXPECT_EQ(Latencies().quantile(0.5), 0s);
}

}  // namespace
}  // namespace stockade::app
