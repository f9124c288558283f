#include "service/sqs/access_policy.h"
#include "service/sqs/actions.h"
#include "service/sqs/queue_attributes.h"

namespace stockade::service::sqs {
namespace {

constexpr size_t max_tags = 200;

using Edit = std::function<std::optional<Fault>(UpdateCall&)>;

// Reads, edits and writes back, again if somebody else wrote in between.
void edit_queue(CallPtr call, const std::string& queue, Edit edit) {
  describing(std::move(call), queue, [edit = std::move(edit)](CallPtr described, const QueueInfo& info) {
    UpdateCall update{info.definition, info.definition.settings, info.definition.tags};
    if (const auto fault = edit(update)) return described->fail(*fault);
    Broker& broker = described->broker();
    broker.update(std::move(update),
                  with_outcome(std::move(described), [edit, name = info.definition.name](
                                                         CallPtr updated, queue::Outcome<> outcome) {
                    if (outcome) return updated->respond_empty();
                    if (outcome.error().code != queue::Refusal::conflict)
                      return updated->fail(outcome.error());
                    edit_queue(std::move(updated), name, edit);
                  }));
  });
}

// Runs `next(call)` once any dead-letter queue that `attributes` name is known to take from `queue`.
void checking_redrive(CallPtr call, const std::string& queue, const Pairs& attributes, const auto& next) {
  const auto target = dead_letter_target(attributes);
  if (target) call->authorize(*target);
  if (call->refused()) return;
  if (!target) return next(std::move(call));
  Broker& broker = call->broker();
  broker.describe(*target, with_outcome(std::move(call), [queue, attributes, next](
                                                             CallPtr resumed,
                                                             queue::Outcome<QueueInfo> info) {
    if (!info && info.error().code != queue::Refusal::no_such_queue) return resumed->fail(info.error());
    if (const auto fault = check_dead_letter_target(attributes, queue, info ? &info->definition : nullptr))
      return resumed->fail(*fault);
    next(std::move(resumed));
  }));
}

std::optional<Fault> add_tags(const Pairs& added, queue::Labels& tags) {
  for (const auto& [key, value] : added) {
    if (key.empty() || key.size() > 512 || value.size() > 1024 || !queue::is_message_text(key) ||
        !queue::is_message_text(value)) {
      return faults::bad_value("Tags", key,
                               "A tag has a key of 1 to 512 bytes and a value of up to 1024, both text.");
    }
    tags[key] = value;
  }
  if (tags.size() > max_tags) return Fault(faults::invalid_parameter, "A queue can have at most 200 tags.");
  return std::nullopt;
}

// A queue that exists is as good as a new one, if the attributes given would not change it.
void answer_create(Call& call, const QueueInfo& info, const Pairs& attributes) {
  QueueInfo wanted = info;
  if (const auto fault = apply_attributes(attributes, info.definition.fifo(), wanted.definition.settings))
    return call.fail(*fault);
  queue::Labels have = attributes_of(call, info);
  queue::Labels want = attributes_of(call, wanted);
  for (const auto& [name, value] : attributes) {
    if (have[name] == want[name]) continue;
    return call.fail(
        {faults::queue_exists,
         "A queue already exists with the same name and a different value for attribute " + name});
  }
  call.respond([&](ResultWriter& out) { out.text("QueueUrl", call.url_of(info.definition.name)); });
}

void write_labels(Call& call, const wire::sqs::Plural& plural, const queue::Labels& labels) {
  call.respond([&](ResultWriter& out) {
    out.map(plural, [&] {
      for (const auto& [name, value] : labels) out.text_entry(plural, name, value);
    });
  });
}

// `change` is given the policy, and returns the new one.
Edit policy_edit(const auto& change) {
  return [change](UpdateCall& update) -> std::optional<Fault> {
    const auto policy = change(update.settings.attributes["Policy"]);
    if (!policy) return policy.error();
    return apply_attributes({{"Policy", *policy}}, update.before.fifo(), update.settings);
  };
}

}  // namespace

void create_queue(CallPtr call, const Fields& input) {
  CreateCall create{std::string(input.required("QueueName")), default_settings()};
  call->authorize(create.queue);
  const Pairs attributes = input.text_map("Attributes");
  const bool fifo = base::iequals(value_in(attributes, "FifoQueue"), "true");

  if (!queue::is_queue_name(create.queue) || queue::is_fifo_name(create.queue) != fifo) {
    input.reject(
        {faults::invalid_parameter,
         fifo ? "The name of a FIFO queue can only include alphanumeric characters, hyphens, or underscores, "
                "must end with .fifo suffix and be 1 to 80 in length."
              : "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length"});
  }
  if (auto fault = apply_attributes(attributes, fifo, create.settings)) input.reject(*fault);
  for (const std::string_view name : {"tags", "Tags"}) {
    if (auto fault = add_tags(input.text_map(name), create.tags)) input.reject(*fault);
  }
  checking_redrive(std::move(call), create.queue, attributes, [create, attributes](CallPtr checked) {
    Broker& broker = checked->broker();
    broker.create(create,
                  with_value(std::move(checked), [attributes](CallPtr resumed, const QueueInfo& info) {
                    answer_create(*resumed, info, attributes);
                  }));
  });
}

void delete_queue(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  if (call->refused()) return;
  Broker& broker = call->broker();
  broker.destroy(queue, acknowledging(std::move(call)));
}

void purge_queue(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  if (call->refused()) return;
  Broker& broker = call->broker();
  broker.purge(queue, acknowledging(std::move(call)));
}

void get_queue_url(CallPtr call, const Fields& input) {
  const std::string queue(input.required("QueueName"));
  call->authorize(queue);
  describing(std::move(call), queue, [](CallPtr resumed, const QueueInfo& info) {
    resumed->respond([&](ResultWriter& out) { out.text("QueueUrl", resumed->url_of(info.definition.name)); });
  });
}

void get_queue_attributes(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const std::vector<std::string> names = input.texts("AttributeNames");
  for (const std::string& name : names) {
    if (!is_queue_attribute(name)) input.reject(unknown_attribute(name));
  }
  describing(std::move(call), queue, [names](CallPtr resumed, const QueueInfo& info) {
    queue::Labels attributes = attributes_of(*resumed, info);
    const auto is_named = [&](std::string_view name) { return std::ranges::contains(names, name); };
    if (!is_named("All")) std::erase_if(attributes, [&](const auto& pair) { return !is_named(pair.first); });
    write_labels(*resumed, {"Attributes", "Attribute"}, attributes);
  });
}

void set_queue_attributes(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const Pairs attributes = input.text_map("Attributes");
  checking_redrive(std::move(call), queue, attributes, [queue, attributes](CallPtr checked) {
    edit_queue(std::move(checked), queue, [attributes](UpdateCall& update) {
      return apply_attributes(attributes, update.before.fifo(), update.settings);
    });
  });
}

void tag_queue(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const Pairs tags = input.text_map("Tags");
  if (tags.empty()) input.reject(faults::missing("Tags"));
  edit_queue(std::move(call), queue, [tags](UpdateCall& update) { return add_tags(tags, update.tags); });
}

void untag_queue(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const std::vector<std::string> keys = input.texts("TagKeys");
  if (keys.empty()) input.reject(faults::missing("TagKeys"));
  edit_queue(std::move(call), queue, [keys](UpdateCall& update) {
    for (const std::string& key : keys) update.tags.erase(key);
    return std::nullopt;
  });
}

void list_queue_tags(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  describing(std::move(call), queue, [](CallPtr resumed, const QueueInfo& info) {
    write_labels(*resumed, {"Tags", "Tag", "Key"}, info.definition.tags);
  });
}

void add_permission(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const Grant grant{std::string(input.required("Label")), input.texts("AWSAccountIds"),
                    input.texts("Actions")};
  if (grant.label.size() > 80 || !std::ranges::all_of(grant.label, queue::is_name_character)) {
    input.reject(faults::bad_value("Label", grant.label,
                                   "Must be up to 80 alphanumeric characters, hyphens and underscores."));
  }
  if (grant.accounts.empty()) input.reject(faults::missing("AWSAccountIds"));
  if (grant.actions.empty()) input.reject(faults::missing("Actions"));
  if (grant.actions.size() > 7) {
    input.reject({faults::over_limit,
                  fmt::format("{} Actions were found, maximum allowed is 7.", grant.actions.size())});
  }
  const Edit edit = policy_edit(
      [grant, arn = call->arn_of(queue)](std::string_view policy) { return add_grant(policy, grant, arn); });
  edit_queue(std::move(call), queue, edit);
}

void remove_permission(CallPtr call, const Fields& input) {
  const std::string queue = call->queue_named(input);
  const std::string label(input.required("Label"));
  edit_queue(std::move(call), queue,
             policy_edit([label](std::string_view policy) { return remove_grant(policy, label); }));
}

}  // namespace stockade::service::sqs
