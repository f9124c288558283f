// Load generators. Each aims only at a port on 127.0.0.1, checks every answer, and prints one JSON object.

#include "load/modes.h"

int main(int count, char** arguments) {
  using namespace stockade::bench;
  const std::string_view mode = count > 1 ? arguments[1] : "";
  const Options options({arguments, arguments + count});
  std::string out;
  stockade::base::JsonWriter report(out);
  report.begin_object();
  if (mode == "http") {
    run_http_load(options, report);
  } else if (mode == "herd") {
    run_herd(options, report);
  } else if (mode == "queue") {
    run_queue_load(options, report);
  } else {
    give_up("the mode must be http, herd or queue", mode);
  }
  report.end_object();
  fmt::print("{}\n", out);
}
