#pragma once

// How the parts of a message appear in the API.

#include "service/sqs/call.h"
#include "wire/sqs/md5.h"

namespace stockade::service::sqs {

// Attributes are stored as the very bytes that SQS defines their digest over.
struct EncodedAttributes {
  std::string bytes;
  size_t counted_bytes = 0;  // Against the size limit.
};

EncodedAttributes read_message_attributes(const Fields& input);
// The value of a String or Number attribute, or an empty one.
std::string_view find_attribute(std::string_view encoded, std::string_view name);
// AWSTraceHeader, which is the only system attribute that can be sent.
std::string_view read_trace_header(const Fields& input);
// What a message takes if it has none of its own.
std::string_view request_trace_header(const base::RequestHead& request);
wire::sqs::Md5 trace_header_digest(std::string_view trace_header);

// Writes the attributes that `filters` select, and their digest.
void write_message_attributes(ResultWriter& out, std::string_view encoded,
                              const std::vector<std::string>& filters);

// A group, deduplication or attempt id. Empty if it is absent.
std::string_view read_token(const Fields& input, std::string_view name);

void write_digest(ResultWriter& out, std::string_view name, const wire::sqs::Md5& digest);
void write_message_id(ResultWriter& out, const queue::MessageId& id);
// Of one length, so that they also sort as text.
std::string sequence_number(queue::Sequence sequence);

// A handle holds its whole receipt, and a check that ties it to the queue's name.
using Handle = std::array<char, 48>;
Handle handle_of(const queue::Receipt& receipt, std::string_view queue);
std::optional<queue::Receipt> receipt_in(std::string_view handle, std::string_view queue);

}  // namespace stockade::service::sqs
