#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "backend/values/converter.h"

namespace stockade::backend {
namespace {

using TypeForm = SqlType::Form;
using ConversionCases = std::vector<std::pair<std::string, std::string>>;

void expect_json_conversions(const SqlType& type, const ConversionCases& cases) {
  base::JsonReader reader;
  for (const auto& [json, expected] : cases) {
    const auto value = convert_value(reader.read(json, 0).value(), type);
    EXPECT_EQ(value ? value->text : "refused", expected) << json;
  }
}

void expect_text_conversions(const SqlType& type, const ConversionCases& cases) {
  for (const auto& [text, expected] : cases) {
    const auto value = convert_value(SqlValue{SqlValue::Kind::text, text}, type);
    EXPECT_EQ(value ? value->text : "refused", expected) << text;
  }
}

TEST(ValueConverter, NormalizesADateWithOneReadingAndRefusesTheRest) {
  expect_text_conversions({.form = TypeForm::date}, {{"2024-01-02", "2024-01-02"},
                                                     {"20240102", "2024-01-02"},
                                                     {"2 Jan 2024", "2024-01-02"},
                                                     {"January 2nd, 2024", "2024-01-02"},
                                                     {"02-Jan-2024", "2024-01-02"},
                                                     {"infinity", "infinity"},
                                                     {"31.01.2024", "2024-01-31"},
                                                     {"03/03/2024", "2024-03-03"},
                                                     {"0044-03-15 BC", "0044-03-15 BC"},
                                                     {"+012025-03-04T00:00:00.000Z", "12025-03-04"},
                                                     {"01/02/2024", "refused"},
                                                     {"13/02/24", "refused"},
                                                     {"01-Feb-03", "refused"},
                                                     {"240102", "refused"},
                                                     {"", "refused"},
                                                     {"2023-02-29", "refused"},
                                                     {"2024-257-01", "refused"},
                                                     {"Mon Jan 02 2024", "refused"},
                                                     {"2024-01-02 00:00-05", "refused"},
                                                     {"2024-01-02 00:00:00.1", "refused"},
                                                     {"Jan 2024", "refused"}});
}

TEST(ValueConverter, RefusesAZoneThatTheTypeWouldDrop) {
  expect_text_conversions({.form = TypeForm::timestamp},
                          {{"1/31/2024 5:00 PM", "2024-01-31 17:00:00"},
                           {"1/31/2024 12:10 AM", "2024-01-31 00:10:00"},
                           {"2024-01-02 10:00:00+00:00", "2024-01-02 10:00:00"},
                           {"2024-01-02 10:00 PST", "refused"},
                           {"20240102T100000+0530", "refused"},
                           {"Tue, 02 Jan 2024 03:04:05 -0100", "refused"},
                           {"2024-01-02 10:00 Europe/Oslo", "refused"}});
  expect_text_conversions({.form = TypeForm::time}, {{"10:00:00Z", "10:00:00"},
                                                     {"3:04PM", "15:04:00"},
                                                     {"10:00+02", "refused"},
                                                     {"2024-01-02 10:00", "refused"}});
  expect_text_conversions({.form = TypeForm::timetz},
                          {{"10:00 GMT+2", "10:00:00+02:00"}, {"13:30:00 IST", "refused"}});
}

TEST(ValueConverter, TakesAZoneOnlyWhereItHasOneReading) {
  expect_text_conversions({.form = TypeForm::timestamptz},
                          {{"2024-01-02 10:00 Europe/Oslo", "2024-01-02 10:00:00 Europe/Oslo"},
                           {"2024-01-02 10:00 UTC-3:30", "2024-01-02 10:00:00-03:30"},
                           {"02/Jan/2024:10:00:00 -0700", "2024-01-02 10:00:00-07:00"},
                           {"1900-01-02T10:00:00+00:19:32", "1900-01-02 10:00:00+00:19:32"},
                           {"/Date(-1)/", "1969-12-31 23:59:59.999+00:00"},
                           {"2024-01-02 10:00 CET+1", "refused"},
                           {"2024-01-02 10:00 No/Zone+2", "refused"},
                           {"2024-01-02-10:00:00", "refused"},
                           {"2024-01-02T10:00:00 02:00", "refused"},
                           {"2024-01-02T10:00:00 0200", "refused"},
                           {"2024-01-02 10:00 +01 +02", "refused"},
                           {"2024-01-02 10:00 (Paris)", "refused"}});
}

TEST(ValueConverter, AppliesADurationsSignToEveryField) {
  expect_text_conversions({.form = TypeForm::interval}, {{"-PT1H-30,5M", "PT-1H30.5M"},
                                                         {"-1h30m", "-1 hours -30 minutes"},
                                                         {"-1.02:03:04", "-1 days -02:03:04"},
                                                         {"-1 day, 23:00:00", "-1 days +23:00:00"},
                                                         {"1 mon 2 days", "1 mon 2 days"},
                                                         {"0", "0"},
                                                         {"90", "refused"},
                                                         {"-1 23:00:00", "refused"}});
}

TEST(ValueConverter, AcceptsAnIntegerInAnyNotationButNeverRoundsIt) {
  expect_json_conversions({.form = TypeForm::int8}, {{"1.0", "1"},
                                                     {"-12.50e1", "-125"},
                                                     {"1E+3", "1000"},
                                                     {"0.0", "0"},
                                                     {"-0e-5", "0"},
                                                     {"1200e-2", "12"},
                                                     {"1.5", "refused"},
                                                     {"1e-1", "refused"},
                                                     {"1e999", "refused"},
                                                     {"1e99", "refused"},
                                                     {"0e99", "0"},
                                                     {"1e18", "1000000000000000000"},
                                                     {"9007199254740993.0", "9007199254740993"}});
}

TEST(ValueConverter, WritesMoneyWithTheServersDecimalPoint) {
  expect_text_conversions({.form = TypeForm::money, .decimal_point = ','},
                          {{"12.50", "12,50"}, {"-3", "-3"}, {"12,50", "refused"}, {"$1,250.00", "refused"}});
  expect_text_conversions({.form = TypeForm::money, .decimal_point = '\0'},
                          {{"12.00", "12"}, {"12.5", "refused"}});
}

TEST(ValueConverter, RefusesBinaryDataWithTwoReadings) {
  expect_text_conversions({.form = TypeForm::bytea},
                          {{"", "\\x"},
                           {"AQID", "refused"},
                           {"userName", "refused"},
                           {"userName\n", "refused"},
                           {"images/Logo1", "refused"},
                           {"A+B/C123", "refused"},
                           {"k3Xb9QpLm2Zr7TfWc4NvYh8GdJs6UaEo", "refused"},
                           {"+/+/AAAAAAAAAAAAAAAAAAAAAAAAAAAA", "\\xfbffbf" + std::string(42, '0')},
                           {"-_8=", "\\xfbff"},
                           {"deadbeef", "refused"},
                           {"DEADBEEF", "refused"},
                           {"0x00FF00", "refused"},
                           {"test", "refused"},
                           {"Name", "refused"},
                           {"Hello World!", "refused"},
                           {"00-FF-01", "refused"},
                           {"\\x0", "refused"},
                           {"b'\\", "refused"}});
  expect_json_conversions(
      {.form = TypeForm::bytea},
      {{"[256]", "refused"}, {"[-1, 255]", "refused"}, {R"({"1": 0})", "refused"}, {"7", "refused"}});
}

TEST(ValueConverter, ConvertsTheItemsOfLiterals) {
  const SqlType text;
  const SqlType date{.form = TypeForm::date};
  const SqlType record{.form = TypeForm::record, .fields = {{"note", &text}, {"day", &date}}};
  expect_text_conversions(
      {.form = TypeForm::array, .element = &date},
      {{"[0:1]={ 31/1/2024, NULL}", R"([0:1]={"2024-01-31", NULL})"}, {"{1/2/2024}", "refused"}});
  expect_text_conversions({.form = TypeForm::range, .element = &date},
                          {{"[31/1/2024,)", R"(["2024-01-31",))"}, {"empty", "empty"}});
  expect_text_conversions(record, {{R"((a",""b",31/1/2024))", R"((a",""b","2024-01-31"))"}});
  expect_json_conversions({.form = TypeForm::array, .element = &text},
                          {{R"([["a\"",null],[1,"NULL"]])", R"({{"a\"",NULL},{"1","NULL"}})"},
                           {"{}", "refused"},
                           {R"(["\u0000"])", "refused"}});
}

}  // namespace
}  // namespace stockade::backend
