#include "app/config/backends.h"

#include <gtest/gtest.h>

#include "app/config/section.h"

namespace stockade::app {
namespace {

base::Result<backend::BackendSettings> backend_from(const std::string& keys) {
  std::vector<backend::BackendSettings> backends;
  const auto read = read_sections("[backends.db]\n" + keys, "/etc/stockade/stockade.toml",
                                  [&](const Section& root) { backends = read_backends(root); });
  if (!read) return std::unexpected(read.error());
  return backends.front();
}

TEST(BackendsConfig, ReadsEachKind) {
  EXPECT_EQ(backend_from("url = 'sqlite:app.db'")->urls.front(), "sqlite:/etc/stockade/app.db");
  EXPECT_EQ(backend_from("url = 'sqlite:///var/app.db'")->urls.front(), "sqlite:/var/app.db");
  EXPECT_EQ(backend_from("url = 'Postgres://h/d'")->urls.front(), "postgresql://h/d");
  EXPECT_EQ(backend_from("url = ['http://a', 'https://b']")->urls.size(), 2U);
  EXPECT_EQ(backend_from("url = 'http://a'\nrate = '500/s'")->budget.burst, 50);
}

TEST(BackendsConfig, NamesTheCauseAndNoSecret) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"url = 'mysql://u:hunter2@h'", "must start with"},
      {"url = 'postgres://u:hunter2%zz@h/d'", "percent-encode"},
      {"url = 'postgres://u:x@hunter2@h/d'", "percent-encode"},
      {"url = 'postgres://u:hunter2/x@h/d'", "percent-encode"},
      {"url = ['postgres://a/d', 'postgres://b/d']", "several hosts"},
      {"url = 'sqlite::memory:'", "name a file"},
      {"url = 'http://a'\nburst = 5", "needs a `rate`"},
      {"url = 'http://a'\nlisten_url = 'postgres://h/d'", "only for PostgreSQL"},
      {"url = 'http://a'\nhealth_check = 'healthz'", "percent-encoded path"},
      {"url = 'http://a'\nhealth_check = '/a b'", "percent-encoded path"},
      {"url = 'sqlite:app.db'\nhealth_check = '/healthz'", "only for HTTP"},
  };
  for (const auto& [keys, cause] : cases) {
    const auto read = backend_from(keys);
    ASSERT_FALSE(read) << keys;
    EXPECT_TRUE(read.error().message.contains(cause)) << read.error().message;
    EXPECT_FALSE(read.error().message.contains("hunter2"));
  }
}

}  // namespace
}  // namespace stockade::app
