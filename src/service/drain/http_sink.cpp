#include "backend/http/http_backend.h"
#include "base/json_reader.h"
#include "net/http_client.h"
#include "service/drain/http_result.h"
#include "service/drain/sinks.h"

namespace stockade::drain {
namespace {

// One message to a request, and so to a batch.
class HttpSink final : public Sink {
 public:
  HttpSink(net::Loop& loop, const DrainSettings& settings, std::shared_ptr<backend::HttpBackend> backend)
      : loop_(loop),
        path_(settings.path),
        content_type_(settings.content_type),
        backend_(std::move(backend)),
        client_(loop, backend_->destination()) {}

  bool needs_preparing() const override { return false; }

  void write(std::shared_ptr<const Batch> batch, backend::Permit permit, Done done) override {
    const Delivery& message = batch->at(0);
    net::OutgoingRequest request{.method = "POST", .target = path_, .body = std::string(message.body)};
    base::append_header(request.headers, "Content-Type", content_type_for(message.body));
    base::append_header(request.headers, "Idempotency-Key", base::percent_encode(message.id));
    auto answered = [this, done = std::move(done)](const net::FetchResult& response) mutable {
      done(classify_http_result(response, loop_.wall_now()));
    };
    backend_->send(client_, std::move(permit), std::move(request),
                   std::make_shared<net::WholeResponse>(std::move(answered)));
  }

 private:
  std::string_view content_type_for(std::string_view body) {
    if (!content_type_.empty()) return content_type_;
    return reader_.read(body, 0) ? "application/json" : "text/plain; charset=utf-8";
  }

  net::Loop& loop_;
  const std::string path_;
  const std::string content_type_;
  const std::shared_ptr<backend::HttpBackend> backend_;
  base::JsonReader reader_;
  net::HttpClient client_;
};

}  // namespace

std::unique_ptr<Sink> make_http_sink(net::Loop& loop, const DrainSettings& settings,
                                     const std::shared_ptr<backend::Backend>& backend) {
  return std::make_unique<HttpSink>(loop, settings, std::static_pointer_cast<backend::HttpBackend>(backend));
}

}  // namespace stockade::drain
