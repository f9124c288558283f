#pragma once

#include <vector>

#include "backend/backend.h"

namespace stockade::app {

class Section;

// Each [backends.NAME].
std::vector<backend::BackendSettings> read_backends(const Section& root);

// What the section's required key `backend` names. Null, with the error noted, if there is no such backend.
const backend::BackendSettings* read_backend_name(const Section& section,
                                                  const std::vector<backend::BackendSettings>& backends);

}  // namespace stockade::app
