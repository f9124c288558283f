#include "policy/lane.h"

namespace stockade::policy {

PathQueues& Lane::find_path(std::string_view shape) {
  constexpr size_t max_paths = 256;
  if (shape.empty()) return shared;
  if (const auto found = paths_by_shape_.find(shape); found != paths_by_shape_.end()) {
    paths_.splice(paths_.end(), paths_, found->second);
    return paths_.back();
  }
  // A directory's name ends in a line feed, which no shape holds.
  const size_t slash = shape.rfind('/');
  auto parent = slash == std::string_view::npos
                    ? shared.work_class
                    : find_path(std::string(shape.substr(0, slash)) + '\n').work_class;
  if (paths_.size() < max_paths) {
    paths_.emplace_back();
  } else {
    paths_.splice(paths_.end(), paths_, paths_.begin());
    const PathQueues& evicted = paths_.back();
    if (evicted.waiting_count > 0 || !evicted.work_class->running.empty()) return shared;
    paths_by_shape_.erase(evicted.work_class->name);
  }
  PathQueues& path = paths_.back();
  path.work_class = std::make_shared<WorkClass>(std::string(shape), std::move(parent));
  paths_by_shape_.emplace(path.work_class->name, std::prev(paths_.end()));
  return path;
}

}  // namespace stockade::policy
