#pragma once

#include <memory>

#include "service/drain/aws/sqs_client.h"
#include "service/drain/settings.h"
#include "service/drain/source.h"

namespace stockade::drain {

// A queue on another server. Such a queue cannot be watched without receiving, and counts every receive
// against a message. So this source receives ahead of the permit, and through pauses and short delays it
// keeps what it has received, renewing the leases.
std::unique_ptr<Source> make_remote_source(net::Loop& loop, SqsEndpoint endpoint,
                                           const DrainSettings& settings);

// Describes the live queue's redrive policy and retention. It blocks.
base::Result<std::string> check_remote_source(const RemoteSettings& settings);

}  // namespace stockade::drain
