#include "service/drain/aws/credential_loader.h"

#include "backend/background.h"

namespace stockade::drain {

CredentialLoader::~CredentialLoader() {
  const std::lock_guard lock(cancellation_->mutex);
  cancellation_->source.request_stop();
}

void CredentialLoader::start_load(Callback done) {
  backend::run_blocking(
      [&loop = loop_, request = request_, cancellation = cancellation_, done = std::move(done)]() mutable {
        const std::stop_token stop = cancellation->source.get_token();
        auto loaded = load_credentials(request, stop);
        const std::lock_guard lock(cancellation->mutex);
        if (stop.stop_requested()) return;
        loop.post([stop, done = std::move(done), loaded = std::move(loaded)]() mutable {
          if (!stop.stop_requested()) done(std::move(loaded));
        });
      });
}

}  // namespace stockade::drain
