#include "base/digest.h"
#include "base/json_writer.h"
#include "service/sqs/actions.h"

namespace stockade::service::sqs {
namespace {

Fault no_resource(std::string_view parameter) {
  return {faults::not_found,
          fmt::format("The resource that you specified for the {} parameter doesn't exist.", parameter)};
}

std::string read_queue_arn(Call& call, const Fields& input, std::string_view parameter) {
  const std::string_view arn = input.required(parameter);
  const auto queue = queue_in_arn(arn);
  if (!queue) input.reject(faults::bad_value(parameter, arn, "It must be the ARN of a queue."));
  call.authorize(queue.value_or(""));
  return std::string(queue.value_or(""));
}

std::string task_handle(const Call& call, std::string_view source, const queue::MoveTask& task) {
  std::string json;
  base::JsonWriter(json)
      .begin_object()
      .member("taskId", task.id.text())
      .member("sourceArn", call.arn_of(source))
      .end_object();
  return base::to_base64(json);
}

// Runs `next(call, definition)` on the source queue.
void describing_source(CallPtr call, const std::string& source, const auto& next) {
  if (call->refused()) return;
  Broker& broker = call->broker();
  broker.describe(
      source, with_outcome(std::move(call), [next](CallPtr resumed, queue::Outcome<QueueInfo> info) {
        if (info) return next(std::move(resumed), info->definition);
        resumed->fail(info.error().code == queue::Refusal::no_such_queue ? no_resource("SourceArn")
                                                                         : resumed->fault_for(info.error()));
      }));
}

void start_move(CallPtr call, const MoveCall& move, const std::vector<QueueInfo>& origins) {
  if (origins.empty())
    return call->fail({faults::invalid_parameter, "Source queue must be configured as a Dead Letter Queue."});
  if (move.destination.empty()) {
    for (const QueueInfo& origin : origins) call->authorize(origin.definition.name);
  }
  if (call->refused()) return;
  Broker& broker = call->broker();
  broker.start_move(
      move, with_outcome(std::move(call),
                         [source = move.queue](CallPtr resumed, queue::Outcome<queue::MoveTask> task) {
                           if (task)
                             return resumed->respond([&](ResultWriter& out) {
                               out.plain("TaskHandle", task_handle(*resumed, source, *task));
                             });
                           if (task.error().code == queue::Refusal::no_such_queue)
                             return resumed->fail(no_resource("DestinationArn"));
                           if (task.error().code != queue::Refusal::conflict)
                             return resumed->fail(task.error());
                           resumed->fail({faults::invalid_parameter,
                                          "There is already a task running. Only one active task is allowed "
                                          "for a source queue arn at a given time."});
                         }));
}

std::string_view failure_reason(const queue::MoveTask& task) {
  if (task.failure == missing_destination) return faults::no_such_queue.query_code;
  if (task.failure == unknown_origin) return "CouldNotDetermineMessageSource";
  return task.failure;
}

void write_task(ResultWriter& out, const Call& call, std::string_view source, const queue::MoveTask& task) {
  constexpr std::array<std::string_view, 4> states{"RUNNING", "COMPLETED", "CANCELLED", "FAILED"};
  if (task.state == queue::MoveTask::State::running) out.plain("TaskHandle", task_handle(call, source, task));
  out.plain("Status", states[static_cast<size_t>(task.state) % states.size()]);
  out.text("SourceArn", call.arn_of(source));
  if (!task.destination.empty()) out.text("DestinationArn", call.arn_of(task.destination));
  if (task.per_second != 0) out.number("MaxNumberOfMessagesPerSecond", task.per_second);
  out.number("ApproximateNumberOfMessagesMoved", task.moved);
  out.number("ApproximateNumberOfMessagesToMove", task.total);
  if (!task.failure.empty()) out.text("FailureReason", failure_reason(task));
  out.number("StartedTimestamp", task.started_at.time_since_epoch().count());
}

}  // namespace

void start_message_move_task(CallPtr call, const Fields& input) {
  MoveCall move{read_queue_arn(*call, input, "SourceArn")};
  if (!input.text("DestinationArn").value_or("").empty())
    move.destination = read_queue_arn(*call, input, "DestinationArn");
  move.per_second = input.integer("MaxNumberOfMessagesPerSecond", 1, 500).value_or(0);
  describing_source(std::move(call), move.queue, [move](CallPtr described, const queue::Definition&) {
    Broker& broker = described->broker();
    broker.list(
        {.dead_letter = move.queue},
        with_value(std::move(described), [move](CallPtr listed, const std::vector<QueueInfo>& origins) {
          start_move(std::move(listed), move, origins);
        }));
  });
}

void list_message_move_tasks(CallPtr call, const Fields& input) {
  static constexpr wire::sqs::Plural results{"Results", "ListMessageMoveTasksResultEntry"};
  const std::string source = read_queue_arn(*call, input, "SourceArn");
  const size_t limit = input.integer("MaxResults", 1, 10).value_or(1);
  describing_source(std::move(call), source, [limit](CallPtr resumed, const queue::Definition& definition) {
    resumed->respond([&](ResultWriter& out) {
      out.list(results, [&] {
        for (size_t i = 0; i < std::min(limit, definition.moves.size()); ++i) {
          out.item(results, [&] { write_task(out, *resumed, definition.name, definition.moves[i]); });
        }
      });
    });
  });
}

void cancel_message_move_task(CallPtr call, const Fields& input) {
  const std::string json = base::from_base64(input.required("TaskHandle").substr(0, base::kib)).value_or("");
  base::JsonReader reader;
  const base::JsonValue handle = reader.read(json, 1).value_or(base::JsonValue{});
  const std::string id(handle["taskId"].text);
  const std::string source(queue_in_arn(handle["sourceArn"].text).value_or(""));
  if (id.empty() || source.empty())
    input.reject({faults::invalid_parameter, "Value for parameter TaskHandle is invalid."});
  call->authorize(source);
  describing_source(std::move(call), source, [id](CallPtr described, const queue::Definition& definition) {
    CancelMoveCall cancel{definition.name};
    if (!definition.moves.empty() && definition.moves.front().id.text() == id)
      cancel.task = definition.moves.front().id;
    Broker& broker = described->broker();
    broker.cancel_move(
        cancel, with_value(std::move(described), [](CallPtr resumed, const queue::MoveTask& task) {
          resumed->respond(
              [&](ResultWriter& out) { out.number("ApproximateNumberOfMessagesMoved", task.moved); });
        }));
  });
}

}  // namespace stockade::service::sqs
