#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "net/loop.h"
#include "service/drain/aws/credentials.h"

namespace stockade::drain {

// Runs load_credentials() on a worker thread. Made, used and destroyed on one loop. Destruction cancels the
// load without waiting for it, as a credential service can take seconds to time out.
class CredentialLoader {
 public:
  using Callback = std::move_only_function<void(base::Result<Credentials>)>;

  CredentialLoader(net::Loop& loop, CredentialRequest request) : loop_(loop), request_(std::move(request)) {}
  CredentialLoader(const CredentialLoader&) = delete;
  CredentialLoader& operator=(const CredentialLoader&) = delete;
  ~CredentialLoader();

  // `done` runs on the loop, unless this has been destroyed.
  void start_load(Callback done);

 private:
  struct Cancellation {
    std::mutex mutex;  // Held to request the stop and to post, so that nothing is posted to a destroyed loop.
    std::stop_source source;
  };

  net::Loop& loop_;
  const CredentialRequest request_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
};

}  // namespace stockade::drain
