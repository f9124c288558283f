#include "service/gateway/settings.h"

namespace stockade::gateway {

std::string RouteSettings::name() const {
  std::string text;
  for (const std::string& method : methods) base::append(text, method, ' ');
  return text + host + path.text();
}

}  // namespace stockade::gateway
