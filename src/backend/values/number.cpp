#include "backend/values/number.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "backend/values/scanner.h"

namespace stockade::backend {
namespace {

// "1,250.00", as PostgreSQL prints dollars.
bool is_grouped_amount(Scanner scanner) {
  const size_t leading_digit_count = scanner.take_digits().size();
  if (leading_digit_count == 0 || leading_digit_count > 3) return false;
  while (scanner.take_before_digit(",")) {
    if (scanner.take_digits().size() != 3) return false;
  }
  return scanner.take_before_digit(".") && scanner.take_digits().size() == 2 && scanner.rest.empty();
}

}  // namespace

base::Result<std::string> normalize_integer(std::string_view number) {
  if (number.find_first_of(".eE") == std::string_view::npos) return std::string(number);
  const size_t mark = std::min(number.find_first_of("eE"), number.size());
  std::string_view exponent = mark < number.size() ? number.substr(mark + 1) : "0";
  if (exponent.starts_with('+')) exponent.remove_prefix(1);
  const auto power = base::parse_number<int8_t>(exponent);

  std::string_view fraction = number.substr(0, mark);
  std::string digits(base::take_until(fraction, '.'));
  digits += fraction;
  if (!has_nonzero_digit(digits)) return "0";
  int64_t shift = power.value_or(0) - static_cast<int64_t>(fraction.size());
  for (; shift < 0 && digits.ends_with('0'); ++shift) digits.pop_back();
  if (!power || shift < 0 || shift > std::numeric_limits<int64_t>::digits10)
    return base::fail("is not an integer of 64 bits");
  return digits.append(static_cast<size_t>(shift), '0');
}

base::Result<std::string> normalize_money(std::string_view text, char decimal_point) {
  text = base::trim(text);
  Scanner scanner{text};
  scanner.take_prefix("-");
  // The server refuses a symbol that is not its own.
  if (decimal_point == '.') scanner.take_prefix("$");
  if (decimal_point == '.' && is_grouped_amount(scanner)) return std::string(text);
  if (scanner.take_decimal().empty() || !scanner.rest.empty())
    return base::fail("is ambiguous as an amount of money; write digits with a decimal point, as in 1250.50");

  std::string amount(base::take_until(text, '.'));
  if (!has_nonzero_digit(text)) return amount;
  if (decimal_point == '\0') return base::fail("has a fraction, which the database's currency lacks");
  base::append(amount, decimal_point, text);
  return amount;
}

}  // namespace stockade::backend
