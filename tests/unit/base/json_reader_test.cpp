#include "base/json_reader.h"

#include <gtest/gtest.h>

namespace stockade::base {

TEST(JsonReader, KeepsDigitsAndUnescapesStrings) {
  JsonReader reader;
  const auto value =
      reader.read(R"( {"n": 123456789012345678901234567890.10 , "\u00e9": "a\nb", "o": {"a": [1, {} ] } } )");
  ASSERT_TRUE(value);
  EXPECT_EQ((*value)["n"].text, "123456789012345678901234567890.10");
  EXPECT_EQ((*value)["é"].text, "a\nb");
  EXPECT_EQ((*value)["é"].raw, R"("a\nb")");
  EXPECT_EQ((*value)["o"].raw, R"({"a": [1, {} ] })");
  EXPECT_EQ((*value)["o"]["a"].children.size(), 2);
  EXPECT_EQ((*value)["absent"].text, "");
  EXPECT_EQ(reader.read("-1e9")->type, JsonValue::Type::number);
  EXPECT_TRUE(reader.read("[[1]]", 1)->children.at(0).children.empty());
}

TEST(JsonReader, RefusesWhatIsNotJsonAtAnyLevel) {
  JsonReader reader;
  for (const char* text :
       {"",           "{",        "[",           "[[",        "[[[", "]",           "}",        "{\"a\":[1",
        "[{\"a\":[1", "[{\"a\":", "{\"a\"}",     "[1,]",      "1,2", "1] [2",       "{} x",     "[[01]]",
        "[[1.]]",     "[[-]]",    "[[tru]]",     "[[nulls]]", "\"a", "[[\"\\x\"]]", "\"\xff\"", "[1 2]",
        "{\"a\":1]",  "NaN",      "[\"a\"\"b\"]"})
    EXPECT_FALSE(reader.read(text, 1)) << text;
  EXPECT_EQ(reader.read(std::string(9999, '[') + std::string(9999, ']')).error().message,
            "JSON nested more than 256 deep");
}

}  // namespace stockade::base
