#include <cstdio>

#include "load/clients.h"
#include "load/http_script.h"
#include "load/modes.h"

namespace stockade::bench {

void run_herd(const Options& options, base::JsonWriter& report) {
  HttpScript script(options);
  Clients clients(options);
  const uint64_t key = script.next_key();
  for (size_t client = 0; client < clients.size(); ++client) clients.send(client, script.request(key));
  fmt::print("sent\n");
  std::fflush(stdout);

  for (size_t answered = 0; answered < clients.size();) {
    clients.poll(1000, [&](size_t, std::string_view bytes) {
      const auto reply = parse_http_reply(bytes);
      if (!reply) return;
      if (reply->status != 200) give_up("a client of the herd was refused", bytes);
      script.check(*reply, key);
      ++answered;
    });
  }
  report.member("finished_at", base::to_seconds(base::now().time_since_epoch()));
}

}  // namespace stockade::bench
