#include "net/hot_bodies.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace stockade::net {
namespace {

TEST(HotBodies, StayWithinTheirBytesAndMakeWayForTheNewlyHot) {
  constexpr size_t most_files = HotBodies::most_bytes_in_all / HotBodies::most_bytes;
  // Views that start at consecutive addresses take different places.
  const auto text = std::make_shared<const std::string>(HotBodies::most_bytes + most_files + 1, 'x');
  HotBodies bodies;
  std::vector<std::weak_ptr<const Descriptor>> files(most_files + 1);
  const auto send = [&](size_t index) {
    files[index] = bodies.file_for(std::string_view(*text).substr(index, HotBodies::most_bytes), text);
  };
  const auto open_files = [&] {
    return std::ranges::count_if(files, [](const auto& file) { return !file.expired(); });
  };

  for (size_t turn = 0; turn < 1000 * files.size(); ++turn) send(turn % files.size());
  EXPECT_EQ(open_files(), most_files);
  EXPECT_TRUE(files.back().expired()) << "an equally hot body displaces none";

  for (int turn = 0; turn < 1000; ++turn) send(most_files);
  EXPECT_EQ(open_files(), most_files);
  EXPECT_FALSE(files.back().expired());
}

}  // namespace
}  // namespace stockade::net
