#include "backend/valkey/endpoint.h"

#include "base/text.h"
#include "base/url.h"

namespace stockade::valkey {

base::Result<Endpoint> Endpoint::parse(std::string_view url) {
  const auto parsed = base::parse_url(url);
  if (!parsed) return std::unexpected(parsed.error());
  const bool tls = parsed->scheme == "rediss" || parsed->scheme == "valkeys";
  if (!tls && parsed->scheme != "redis" && parsed->scheme != "valkey")
    return base::fail("expected a URL such as \"redis://127.0.0.1:6379\"");
  if (!parsed->query.empty()) return base::fail("it takes no options after a question mark");
  if (!parsed->user.empty() && parsed->password.empty())
    return base::fail("a password needs a colon before it, as in \"redis://:PASSWORD@host\"");

  Endpoint endpoint{.host = parsed->host, .user = parsed->user, .password = parsed->password, .tls = tls};
  if (parsed->port != 0) endpoint.port = parsed->port;
  if (parsed->path.size() > 1) {
    const auto database = base::parse_number<unsigned>(std::string_view(parsed->path).substr(1));
    if (!database) return base::fail("its path must be the number of a database, as in \"redis://host/2\"");
    endpoint.database = *database;
  }
  return endpoint;
}

}  // namespace stockade::valkey
