#pragma once

#include "service/admin/admin.h"

namespace stockade::app {

class Section;

service::AdminSettings read_admin(const Section& root);

}  // namespace stockade::app
