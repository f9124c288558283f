#include "service/sqs/sqs.h"

#include "service/sqs/actions.h"

namespace stockade::service {
namespace {

// A full message, with every byte written as a six-character JSON escape, and room for the rest.
constexpr uint64_t max_request_bytes = 6 * queue::max_message_bytes + 512 * base::kib;

struct NamedAction {
  std::string_view name;
  sqs::Action* run;
  uint8_t rights;
};

// The busiest come first.
constexpr std::array<NamedAction, 23> actions{{
    {"ReceiveMessage", sqs::receive_message, SqsKey::consume},
    {"SendMessage", sqs::send_message, SqsKey::send},
    {"DeleteMessage", sqs::delete_message, SqsKey::consume},
    {"SendMessageBatch", sqs::send_message_batch, SqsKey::send},
    {"DeleteMessageBatch", sqs::delete_message_batch, SqsKey::consume},
    {"ChangeMessageVisibility", sqs::change_message_visibility, SqsKey::consume},
    {"ChangeMessageVisibilityBatch", sqs::change_message_visibility_batch, SqsKey::consume},
    {"GetQueueUrl", sqs::get_queue_url, SqsKey::any},
    {"GetQueueAttributes", sqs::get_queue_attributes, SqsKey::any},
    {"ListQueues", sqs::list_queues, SqsKey::any},
    {"ListQueueTags", sqs::list_queue_tags, SqsKey::any},
    {"ListDeadLetterSourceQueues", sqs::list_dead_letter_source_queues, SqsKey::any},
    {"CreateQueue", sqs::create_queue, SqsKey::manage},
    {"DeleteQueue", sqs::delete_queue, SqsKey::manage},
    {"SetQueueAttributes", sqs::set_queue_attributes, SqsKey::manage},
    {"PurgeQueue", sqs::purge_queue, SqsKey::manage},
    {"TagQueue", sqs::tag_queue, SqsKey::manage},
    {"UntagQueue", sqs::untag_queue, SqsKey::manage},
    {"AddPermission", sqs::add_permission, SqsKey::manage},
    {"RemovePermission", sqs::remove_permission, SqsKey::manage},
    {"StartMessageMoveTask", sqs::start_message_move_task, SqsKey::manage},
    {"ListMessageMoveTasks", sqs::list_message_move_tasks, SqsKey::manage},
    {"CancelMessageMoveTask", sqs::cancel_message_move_task, SqsKey::manage},
}};

const NamedAction* find_action(sqs::Call& call, std::string_view name) {
  const auto* action = std::ranges::find(actions, name, &NamedAction::name);
  if (action == actions.end()) return nullptr;
  if (name != "CreateQueue" && name != "ListQueues") return action;
  const std::string_view path = call.exchange().request().path();
  const bool on_queue_url =
      call.protocol() == wire::sqs::Protocol::query && path.starts_with('/' + call.settings().account + '/');
  return on_queue_url ? nullptr : action;
}

}  // namespace

SqsService::SqsService(SqsSettings settings, Broker& broker, const net::Loops& loops)
    : loops_(loops), shared_(new sqs::Shared{.broker = broker}) {
  configure(std::move(settings));
}

SqsService::~SqsService() {
  shared_->closed = true;
  for (const auto& loop : loops_) loop->run_and_wait([] {});
}

void SqsService::configure(SqsSettings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::make_shared<const SqsSettings>(std::move(settings));
}

std::shared_ptr<const SqsSettings> SqsService::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

void SqsService::report(base::Report& report) const {
  report.add("sqs")
      .counter("requests", "SQS API requests.", shared_->requests.value())
      .counter("errors", "Requests answered with an error.", shared_->errors.value())
      .counter("denials", "Requests refused for their signature, key or origin.", shared_->denials.value());
}

uint64_t SqsService::admit_body(net::Exchange&) { return max_request_bytes; }

void SqsService::refuse(net::Exchange exchange, int status, std::string_view reason) {
  const wire::sqs::FaultKind kind{wire::sqs::invalid_parameter.shape, wire::sqs::invalid_parameter.query_code,
                                  status};
  sqs::Call(std::move(exchange), shared_, settings())
      .fail({status < 500 ? kind : wire::sqs::unavailable, std::string(reason)});
}

void SqsService::handle(net::Exchange exchange) {
  thread_local wire::sqs::RequestReader reader;
  shared_->requests.add();
  auto call = std::make_unique<sqs::Call>(std::move(exchange), shared_, settings());
  if (const auto denial = call->authenticate()) return call->fail(*denial);

  const net::Request& http = call->exchange().request();
  const auto request = reader.read(http, http.body);
  if (!request) return call->fail(request.error());
  if ((http.method != "POST" && http.method != "GET") || (request->action.empty() && http.method == "GET")) {
    return call->exchange().respond(
        {404, wire::sqs::content_type_header(wire::sqs::Protocol::query), "<UnknownOperationException/>"});
  }
  if (request->action.empty())
    return call->fail({wire::sqs::missing_action, "The request must name an action."});
  const NamedAction* action = find_action(*call, request->action);
  if (action == nullptr) {
    return call->fail({wire::sqs::invalid_action, fmt::format("The action {} is not valid for this endpoint.",
                                                              wire::sqs::quotable(request->action))});
  }
  call->begin(action->name, action->rights);
  const sqs::Fields input(request->parameters, call->fault());
  action->run(std::move(call), input);
}

}  // namespace stockade::service
