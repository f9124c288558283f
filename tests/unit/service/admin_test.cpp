#include <gtest/gtest.h>

#include "base/text.h"
#include "service/admin/history.h"
#include "service/admin/prometheus.h"
#include "service/admin/stats.h"

namespace stockade::service {
namespace {

base::Instant at_second(size_t second) { return base::Instant{} + std::chrono::seconds(second); }

base::Report traffic_report(uint64_t requests, double depth) {
  base::Report report;
  report.add("gateway").counter("requests", "Requests.", requests);
  report.add("queue", "jobs").gauge("depth", "Depth.", depth);
  return report;
}

TEST(History, KeepsCountersAsRatesAndFillsSecondsThatWereMissed) {
  History history;
  history.add(traffic_report(100, 0), at_second(0));
  history.add(traffic_report(110, 1), at_second(1));
  history.add(traffic_report(170, 2), at_second(3));
  history.add(traffic_report(5, 3), at_second(4));
  EXPECT_EQ(history.json(60), R"({"step":1,"points":60,"series":{"gateway":{"":{"requests":[10,30,30,5]}},)"
                              R"("queue":{"jobs":{"depth":[1,2,2,3]}}}})");
}

TEST(History, CoarsePointsAverageRatesAndKeepSpikes) {
  History history;
  const std::array<uint64_t, 6> totals{0, 10, 30, 30, 30, 37};
  for (size_t second = 0; second < totals.size(); ++second)
    history.add(traffic_report(totals[second], second == 3 ? 9 : 1), at_second(second));
  EXPECT_EQ(history.json(600), R"({"step":2,"points":300,"series":{"gateway":{"":{"requests":[15,0,7]}},)"
                               R"("queue":{"jobs":{"depth":[1,9,1]}}}})");
}

TEST(History, HoldsAnHourAndNoMore) {
  History history;
  for (size_t second = 0; second <= History::length; ++second)
    history.add(traffic_report(0, second == 1 ? 777 : 0), at_second(second));
  EXPECT_TRUE(history.json(History::length).contains(R"("depth":[777,0,)"));
  history.add(traffic_report(0, 0), at_second(History::length + 1));
  EXPECT_FALSE(history.json(History::length).contains("777"));
}

TEST(History, LatencyIsThatOfEachSecond) {
  History history;
  base::Histogram latencies;
  size_t second = 0;
  for (const base::Duration latency : {20s, 2s, 0s}) {
    if (latency > 0s) latencies.record(latency);
    base::Report report;
    report.add("backend", "db").histogram("latency_seconds", "Latency.", latencies.snapshot());
    history.add(report, at_second(second++));
  }
  EXPECT_TRUE(history.json(60).contains(R"("latency_seconds.p50":[1.75,null])")) << history.json(60);
}

base::Report many_queues(size_t count) {
  base::Report report;
  for (size_t i = 1; i <= count; ++i)
    report.add("queue", "q" + std::to_string(i)).gauge("depth", "Depth.", 1);
  return report;
}

TEST(History, BoundsItsGroupsAndForgetsThoseThatAreGone) {
  History history;
  history.add(many_queues(100), at_second(0));
  EXPECT_TRUE(history.json(60).contains(R"("q32")"));
  EXPECT_FALSE(history.json(60).contains(R"("q33")"));
  history.add(many_queues(1), at_second(1));
  EXPECT_FALSE(history.json(60).contains(R"("q2")"));
}

TEST(Prometheus, BoundsLabelValues) {
  const std::string text = prometheus_text(many_queues(max_label_values + 5));
  EXPECT_TRUE(text.contains("stockade_queue_depth{queue=\"q1000\"} 1\n"));
  EXPECT_FALSE(text.contains("q1001"));
  EXPECT_TRUE(text.contains("\nstockade_omitted_groups 5\n"));
}

TEST(Prometheus, HistogramsAreCumulativeAndNamesStayText) {
  base::Histogram latencies;
  for (const base::Duration latency : {1s, 2s, 60s}) latencies.record(latency);
  base::Report report;
  report.add("backend", "a\"\nb").histogram("latency_seconds", "Latency.", latencies.snapshot());
  const std::string text = prometheus_text(report);
  const std::string label = R"({backend="a\")" + std::string("\\") + base::printable("\n") + "b\"";
  for (const std::string& line : {"_bucket" + label + ",le=\"1\"} 1\n", "_bucket" + label + ",le=\"30\"} 2\n",
                                  "_bucket" + label + ",le=\"+Inf\"} 3\n", "_sum" + label + "} 63\n"})
    EXPECT_TRUE(text.contains("stockade_backend_latency_seconds" + line)) << line << text;
}

TEST(Stats, PutsTheGatewayOnTopAndNestsTheRest) {
  base::Report report = traffic_report(3, 100'000);
  report.groups.back().problem = "stuck";
  const std::string json = stats_json(report);
  EXPECT_TRUE(json.starts_with(R"({"requests":3,)")) << json;
  EXPECT_TRUE(json.contains(R"("queues":{"jobs":{"depth":100000,"problem":"stuck"}})")) << json;
  EXPECT_EQ(health_json(report, false), "{\"status\":\"degraded\"}\n");
}

}  // namespace
}  // namespace stockade::service
