#pragma once

#include "service/drain/sink.h"
#include "service/drain/sql_target.h"

namespace stockade::drain {

// Applies a batch in one transaction. If that fails for what may be one message's fault, applies it in parts.
// A message is blamed only for failing in a transaction of its own. It blocks.
BatchResult write_sql_batch(SqlTarget& target, const Batch& batch, backend::Permit& permit);

}  // namespace stockade::drain
