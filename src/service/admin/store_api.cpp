#include "service/admin/store_api.h"

#include "base/json_writer.h"

namespace stockade::service {

void add_store_api(Admin& admin, Broker& broker) {
  admin.add("POST", "/api/store/backup", [&broker](AdminCall call) {
    const std::string file = call.parameter("file").value_or("");
    // The caller chooses much of what the copy holds, so it must not be able to name, say, a shell's profile.
    if (!file.starts_with('/') || !file.ends_with(".db") || base::printable(file) != file)
      return call.refuse(400, "the backup's name must be an absolute path that ends in .db");
    broker.back_up(file, [call = std::move(call), file](const queue::Outcome<uint64_t>& bytes) mutable {
      if (!bytes) return call.refuse(409, bytes.error().message);
      std::string out;
      base::JsonWriter(out).begin_object().member("file", file).member("bytes", *bytes).end_object();
      call.respond(out);
    });
  });
}

}  // namespace stockade::service
