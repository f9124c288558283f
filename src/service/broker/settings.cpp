#include "service/broker/settings.h"

namespace stockade::service {

std::string default_dead_letter(std::string name) {
  name.insert(queue::is_fifo_name(name) ? name.rfind('.') : name.size(), "-dlq");
  return name;
}

std::map<std::string, queue::QueueSettings> BrokerSettings::declared() const {
  auto all = queues;
  for (const auto& [name, settings] : queues) {
    if (!settings.dead_letter.empty()) all.try_emplace(settings.dead_letter);
  }
  return all;
}

void BrokerSettings::declare_drained(const std::string& name) {
  if (!queues.contains(name)) implicit_queues.insert(name);
  std::string& dead_letter = queues[name].dead_letter;
  if (dead_letter.empty()) dead_letter = default_dead_letter(name);
}

}  // namespace stockade::service
