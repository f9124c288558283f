#pragma once

#include <string>
#include <string_view>

namespace stockade::wire::sqs {

// The two protocols name one error differently, and JSON replies carry both names.
struct FaultKind {
  std::string_view shape;
  std::string_view query_code = shape;
  int status = 400;

  bool is_senders() const { return status < 500; }
};

struct Fault {
  const FaultKind* kind;
  std::string message;

  Fault(const FaultKind& of_kind, std::string text) : kind(&of_kind), message(std::move(text)) {}
};

inline constexpr FaultKind access_denied{"AccessDeniedException", "AccessDenied", 403};
inline constexpr FaultKind batch_ids_not_distinct{"BatchEntryIdsNotDistinct",
                                                  "AWS.SimpleQueueService.BatchEntryIdsNotDistinct"};
inline constexpr FaultKind batch_too_long{"BatchRequestTooLong",
                                          "AWS.SimpleQueueService.BatchRequestTooLong"};
inline constexpr FaultKind empty_batch{"EmptyBatchRequest", "AWS.SimpleQueueService.EmptyBatchRequest"};
inline constexpr FaultKind invalid_action{"InvalidAction"};
inline constexpr FaultKind invalid_attribute_name{"InvalidAttributeName"};
inline constexpr FaultKind invalid_attribute_value{"InvalidAttributeValue"};
inline constexpr FaultKind invalid_batch_id{"InvalidBatchEntryId",
                                            "AWS.SimpleQueueService.InvalidBatchEntryId"};
inline constexpr FaultKind invalid_contents{"InvalidMessageContents"};
inline constexpr FaultKind invalid_handle{"ReceiptHandleIsInvalid"};
inline constexpr FaultKind invalid_parameter{"InvalidParameterValueException", "InvalidParameterValue"};
inline constexpr FaultKind malformed_json{"SerializationException", "MalformedInput"};
inline constexpr FaultKind malformed_query{"MalformedQueryString"};
inline constexpr FaultKind missing_action{"MissingAction"};
inline constexpr FaultKind missing_parameter{"MissingRequiredParameterException", "MissingParameter"};
inline constexpr FaultKind no_such_queue{"QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"};
inline constexpr FaultKind not_found{"ResourceNotFoundException", "ResourceNotFoundException", 404};
inline constexpr FaultKind over_limit{"OverLimit", "OverLimit", 403};
inline constexpr FaultKind queue_exists{"QueueNameExists", "QueueAlreadyExists"};
inline constexpr FaultKind throttled{"RequestThrottled", "RequestThrottled", 503};
inline constexpr FaultKind too_many_entries{"TooManyEntriesInBatchRequest",
                                            "AWS.SimpleQueueService.TooManyEntriesInBatchRequest"};
inline constexpr FaultKind unavailable{"ServiceUnavailable", "ServiceUnavailable", 503};
inline constexpr FaultKind unknown_key{"UnrecognizedClientException", "InvalidClientTokenId", 403};
inline constexpr FaultKind unsigned_request{"MissingAuthenticationTokenException",
                                            "MissingAuthenticationToken", 403};
inline constexpr FaultKind unsupported{"UnsupportedOperation", "AWS.SimpleQueueService.UnsupportedOperation"};
inline constexpr FaultKind wrong_signature{"InvalidSignatureException", "SignatureDoesNotMatch", 403};

// A client's text, short enough and safe to repeat in a message.
std::string quotable(std::string_view text);

// The commonest faults, in Amazon's words.
Fault bad_value(std::string_view parameter, std::string_view value, std::string_view reason);
Fault missing(std::string_view parameter);

}  // namespace stockade::wire::sqs
