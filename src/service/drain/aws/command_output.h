#pragma once

#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/time.h"

namespace stockade::drain {

// What a shell command prints, up to 64 KiB. It blocks. The command is killed if it outlasts `timeout`, or by
// the thread that requests `stop`. The error for a failed command holds its standard error, with secrets
// redacted.
base::Result<std::string> command_output(std::string command, base::Duration timeout,
                                         const std::stop_token& stop);

}  // namespace stockade::drain
