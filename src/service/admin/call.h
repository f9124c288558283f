#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/exchange.h"

namespace stockade::service {

// A request to the admin port that has passed its access checks. Used on the admin's loop.
class AdminCall {
 public:
  explicit AdminCall(net::Exchange exchange) : exchange_(std::move(exchange)) {}

  // From the query string, decoded.
  std::optional<std::string> parameter(std::string_view name) const;
  std::vector<std::string> parameters(std::string_view name) const;
  // Keep no view of it past the endpoint's return.
  std::string_view body() const { return exchange_.request().body; }

  void respond(std::string_view json, int status = 200) { respond_with("application/json", json, status); }
  void respond_with(std::string_view content_type, std::string_view body, int status = 200);
  // {"error": message}
  void refuse(int status, std::string_view message, std::string_view headers = {});

 private:
  net::Exchange exchange_;
};

using AdminEndpoint = std::function<void(AdminCall)>;

}  // namespace stockade::service
