#pragma once

#include "net/client_pool.h"
#include "net/http_client.h"
#include "net/inbox.h"
#include "net/inflater.h"
#include "net/outbox.h"

namespace stockade::net {

// One request to a destination: finds a server that answers, sends, and feeds the response to a sink.
// Its pool owns it until it ends.
class ClientTransfer final : public Transfer,
                             public Socket::Owner,
                             public std::enable_shared_from_this<ClientTransfer> {
 public:
  ClientTransfer(ClientPool& pool, OutgoingRequest&& request, std::shared_ptr<ResponseSink> sink);

  void start(ClientPool::Transfers::iterator place);

  void cancel() override;
  void pause() override;
  void resume() override;
  void set_timeout(base::Duration timeout) override;

 private:
  void connect();
  bool take_private_connection();
  Destination::ServerRef pick_server();
  void start_connect_timer();
  void record_unreachable(std::string_view cause);
  void record_result(LoadBalancer::Result result);
  void send_request();
  void on_socket_ready() override;
  void continue_later();
  bool fill();
  bool read_head();
  void on_final_head(const ParsedHead& head);
  bool read_body();
  void inflate_body();
  void on_timer();
  void on_connection_lost(const std::string& why);
  void release_server();
  void complete(bool may_be_truncated = false);
  bool try_resend(const TransportError& cause);
  void fail(TransportError::Kind kind, std::string message);
  // Leaves the pool, and returns the sink for its last call.
  std::shared_ptr<ResponseSink> finish();

  ClientPool& pool_;
  ClientPool::Transfers::iterator place_;
  OutgoingRequest request_;
  std::shared_ptr<ResponseSink> sink_;  // Null once finished.

  Destination::ServerRef server_;
  std::vector<Destination::ServerRef> unreachable_;
  std::string last_failure_;
  ClientConnection connection_;
  Inbox inbox_;
  Outbox outbox_;
  std::unique_ptr<Inflater> inflater_;
  size_t searched_ = 0;

  Timer timer_;
  base::Instant deadline_;
  base::Instant sent_at_;
  bool looked_up_ = false;
  bool may_reuse_ = true;
  bool reused_ = false;
  bool heard_back_ = false;
  bool in_body_ = false;
  bool paused_ = false;
  bool is_uploading_ = false;
  bool is_head_deferred_ = false;  // Until the upload makes progress.
};

}  // namespace stockade::net
