#pragma once

#include <span>

#include "backend/backend.h"
#include "service/cluster/settings.h"

namespace stockade::app {

class Section;

// [cluster]. It comes after [backends], whose ceilings must have room for every node.
cluster::ClusterSettings read_cluster(const Section& root,
                                      std::span<const backend::BackendSettings> backends);

}  // namespace stockade::app
