#include "service/gateway/client.h"

#include "net/error_reply.h"
#include "service/gateway/core.h"
#include "wire/cache/conditional.h"

namespace stockade::gateway {
namespace {

std::string& scratch_lines() {
  thread_local std::string lines;
  lines.clear();
  return lines;
}

}  // namespace

void append_cache_status(std::string& lines, std::string_view status) {
  base::append(lines, "Cache-Status: Stockade; ", status, "\r\n");
}

void Client::send(const StoredRef& response, std::string_view cache_status, bool reused) {
  using Kind = wire::Selection::Kind;
  const Stored& stored = *response;
  net::Reply reply{.status = stored.status, .body = *stored.body, .has_date = stored.has_date};
  const wire::Selection selection = wire::select(request(), stored.status, stored.headers, reply.body.size());
  if (selection.kind == Kind::unsatisfiable) {
    reply_lines += fmt::format("Content-Range: bytes */{}\r\n", reply.body.size());
    return send_error(416, "the range starts past the end");
  }
  std::string& lines = scratch_lines();
  if (selection.kind == Kind::not_modified) {
    reply.status = 304;
    lines += wire::not_modified_lines(stored.headers);
  } else {
    lines += stored.headers.lines();
  }
  if (selection.kind == Kind::range) {
    lines += fmt::format("Content-Range: bytes {}-{}/{}\r\n", selection.offset,
                         selection.offset + selection.length - 1, reply.body.size());
    reply.status = 206;
    reply.body = reply.body.substr(selection.offset, selection.length);
  }
  const int64_t age = std::max<int64_t>(0, (worker->loop.now() - stored.born_at) / 1s);
  if (reused || age > 0) base::append_header(lines, "Age", base::Digits(age));
  append_cache_status(lines, cache_status);
  reply.headers = lines += reply_lines;
  if (stored.answers_head) {
    exchange.begin_stream(reply, stored.head_length);
    return exchange.end_stream();
  }
  // A small body is cheaper to copy, in the rare case of a full socket, than to count a reference to.
  if (reply.body.size() > 4 * base::kib) reply.body_owner = response;
  reply.body_owner_bytes = stored.body->size();
  exchange.respond(reply);
}

void Client::send_failure(const Failure& failure, const StoredRef& stale) {
  if (!stale || !stale->freshness.usable_on_error(worker->loop.now()))
    return send_json(failure.status, failure.body);
  worker->core.counters.stale.add();
  send(stale, "fwd=stale; detail=stale-if-error", true);
}

void Client::send_json(int status, std::string_view json) {
  std::string& lines = scratch_lines();
  if (!json.empty()) lines += net::json_content_type;
  if (status >= 400) lines += "Cache-Control: no-store\r\n";
  if (status == 429 || status == 503) {
    worker->core.counters.rejected.add();
    if (status == 503) worker->core.counters.shed.add();
    if (!reply_lines.contains("\nRetry-After:")) net::append_retry_after(lines);
  }
  exchange.respond({.status = status, .headers = lines += reply_lines, .body = json});
}

void Client::send_error(int status, std::string_view message) { send_json(status, net::error_body(message)); }

}  // namespace stockade::gateway
