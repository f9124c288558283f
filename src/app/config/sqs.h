#pragma once

#include "app/config/section.h"
#include "service/sqs/settings.h"

namespace stockade::app {

// [sqs] and each [[sqs.keys]].
service::SqsSettings read_sqs(const Section& root);

}  // namespace stockade::app
