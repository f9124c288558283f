#include "base/text.h"

#include <gtest/gtest.h>

#include "base/digest.h"
#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/random.h"
#include "base/url.h"

namespace stockade::base {
namespace {

TEST(Text, PrintableEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("caf\xc3\xa9"), "caf\xc3\xa9");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("\xff"), "\\xff");
}

TEST(Text, AppendTakesEachKindOfPart) {
  std::string text = "start";
  const char* const pointer = "pointer";
  append(text, ' ', "literal ", pointer, std::string("\0", 1), std::string_view(), Digits(0), "",
         Digits(UINT64_MAX));
  EXPECT_EQ(text, std::string("start literal pointer") + '\0' + "018446744073709551615");
}

TEST(JsonWriter, EscapesAtEveryOffsetOfABlock) {
  for (size_t before = 0; before < 40; ++before) {
    const std::string padding(before, 'x');
    std::string json;
    append_json_string(json, padding + "\"\x01\n\xc3\xa9");
    EXPECT_EQ(json, "\"" + padding + "\\\"\\u0001\\n\xc3\xa9\"");
  }
}

TEST(JsonWriter, WritesStringsThatReadBackTheSame) {
  Random random(1);
  JsonReader reader;
  for (int round = 0; round < 300; ++round) {
    // From nothing but control characters, whose escapes are the longest, to long plain stretches.
    const uint64_t rarity = 1 + random.below(round + 1);
    std::string text(random.below(600), 'a');
    for (char& c : text) {
      if (random.below(rarity) == 0) c = static_cast<char>(random.below(round % 2 == 0 ? 0x20 : 0x80));
    }
    std::string json;
    append_json_string(json, text);
    EXPECT_EQ(reader.read(json).value().text, text);
  }
}

TEST(JsonWriter, PlacesCommas) {
  std::string json;
  JsonWriter(json)
      .begin_object()
      .member("a", 1)
      .key("b")
      .begin_array()
      .value(true)
      .value("c")
      .end_array()
      .end_object();
  EXPECT_EQ(json, R"({"a":1,"b":[true,"c"]})");
}

TEST(Digest, Base64RoundTripsAndRefusesStrayPadding) {
  for (const std::string bytes : {"", "a", "ab", "abc"}) EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
  for (const char* text : {"YQ", "Y=Q=", "YQ=a", "Y!==", "===="}) EXPECT_FALSE(from_base64(text)) << text;
}

TEST(Url, SplitsAndDecodes) {
  const Url url = parse_url("HTTPS://me:p%40ss@[::1]/a%20b?c=d").value();
  EXPECT_EQ(url, (Url{"https", "me", "p@ss", "::1", 443, "[::1]", "/a%20b", "c=d"}));
  EXPECT_EQ(percent_decode("a+b%2B|", Plus::is_space), "a b+|");
  for (const char* text : {"%", "a%4", "%zz"}) EXPECT_FALSE(percent_decode(text)) << text;
}

}  // namespace
}  // namespace stockade::base
