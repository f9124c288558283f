#pragma once

#include <array>
#include <span>
#include <string_view>

namespace stockade::wire::sqs {

// SQS clients check these against what they sent. They guard against accidents only.
using Md5 = std::array<char, 16>;

Md5 md5(std::string_view bytes);

// The digest of each text. MD5 cannot be hurried within one text, but a batch can share vector registers.
void md5_each(std::span<const std::string_view> texts, std::span<Md5> digests);

}  // namespace stockade::wire::sqs
