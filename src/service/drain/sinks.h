#pragma once

#include <memory>

#include "backend/backend.h"
#include "base/error.h"
#include "service/drain/settings.h"
#include "service/drain/sink.h"

namespace stockade::drain {

// `backend` is of the kind that the settings need.
std::unique_ptr<Sink> make_sql_sink(net::Loop& loop, const DrainSettings& settings,
                                    const std::shared_ptr<backend::Backend>& backend);
std::unique_ptr<Sink> make_http_sink(net::Loop& loop, const DrainSettings& settings,
                                     const std::shared_ptr<backend::Backend>& backend);

// Tries the sink against the live database, changing nothing, and describes it. It blocks.
base::Result<std::string> check_sql_sink(const DrainSettings& settings,
                                         const std::shared_ptr<backend::Backend>& backend);

}  // namespace stockade::drain
