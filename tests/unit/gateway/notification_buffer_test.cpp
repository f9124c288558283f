#include "service/gateway/notification_buffer.h"

#include <gtest/gtest.h>

namespace stockade::gateway {
namespace {

using Purges = std::vector<Purge>;

NotificationBuffer make_notification_buffer() {
  return {{*PathPattern::parse("/users/{id}"), *PathPattern::parse("/top")}, 10};
}

TEST(NotificationBuffer, PurgesARepeatedKeyOnce) {
  auto buffer = make_notification_buffer();
  for (int count = 0; count < 1000; ++count) buffer.add_payload("7");
  EXPECT_EQ(buffer.take_purges(), (Purges{{Purge::Kind::path, "/users/7"}, {Purge::Kind::route, "/top"}}));
  EXPECT_EQ(buffer.take_purges(), Purges{});
}

TEST(NotificationBuffer, WidensExcessKeysToTheRoutesUntilTheNextFlush) {
  auto buffer = make_notification_buffer();
  for (int id = 0; id < 1000; ++id) buffer.add_payload(std::to_string(id));
  EXPECT_EQ(buffer.take_purges(),
            (Purges{{Purge::Kind::route, "/users/{id}"}, {Purge::Kind::route, "/top"}}));
  buffer.add_payload("7");
  EXPECT_EQ(buffer.take_purges().front(), (Purge{Purge::Kind::path, "/users/7"}));
}

TEST(NotificationBuffer, WidensExcessPathsToTheDeepestPrefixesThatFit) {
  auto buffer = make_notification_buffer();
  buffer.add_payload("/about");
  for (int id = 0; id < 1000; ++id) {
    buffer.add_payload(fmt::format("/api/users/{}/posts", id));
    buffer.add_payload(fmt::format("/search?q=a/{}", id));
  }
  EXPECT_EQ(buffer.take_purges(), (Purges{{Purge::Kind::path, "/about"},
                                          {Purge::Kind::path, "/search"},
                                          {Purge::Kind::prefix, "/api/users/"}}));
  for (int id = 0; id < 1000; ++id) buffer.add_payload(fmt::format("/{}", id));
  EXPECT_EQ(buffer.take_purges(), (Purges{{Purge::Kind::prefix, "/"}}));
}

}  // namespace
}  // namespace stockade::gateway
