#pragma once

// Calls and answers as bytes, for another node. A struct is written as its members, in order.

#include <boost/pfr/core.hpp>

#include "queue/codec.h"
#include "service/broker/calls.h"

namespace stockade::service {

// Raise it with any change to a struct that the Broker interface carries.
inline constexpr std::string_view forwarding_version = "2";

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept Composite = std::is_aggregate_v<T> && !std::is_same_v<T, queue::MessageId>;

class TranscriptWriter {
 public:
  explicit TranscriptWriter(std::string& out) : encoder_(out) {}

  template <class T>
  void operator()(const T& value) {
    if constexpr (is_a<T, std::expected>) {
      encoder_(value.has_value());
      if (!value) return (*this)(value.error());
      if constexpr (!std::is_void_v<typename T::value_type>) (*this)(*value);
    } else if constexpr (is_a<T, std::optional>) {
      encoder_(value.has_value());
      if (value) (*this)(*value);
    } else if constexpr (is_a<T, std::vector> || is_a<T, std::map>) {
      encoder_(value.size());
      for (const auto& item : value) (*this)(item);
    } else if constexpr (is_a<T, std::pair>) {
      encoder_(value.first, value.second);
    } else if constexpr (std::is_same_v<T, queue::MessageId>) {
      encoder_(queue::Fixed{value.bytes});
    } else if constexpr (Composite<T>) {
      boost::pfr::for_each_field(value, [this](const auto& member) { (*this)(member); });
    } else if constexpr (!is_a<T, std::shared_ptr>) {
      encoder_(value);
    }
  }

 private:
  queue::Encoder encoder_;
};

// Views point into `bytes`, which each message that it reads keeps alive.
class TranscriptReader {
 public:
  explicit TranscriptReader(std::shared_ptr<const std::string> bytes)
      : bytes_(std::move(bytes)), decoder_(*bytes_) {}

  bool is_sound() const { return decoder_.ok() && decoder_.at_end(); }

  template <class T>
  void operator()(T& value) {
    if constexpr (is_a<T, std::expected>) {
      if (decoder_.number() == 0) return (*this)((value = std::unexpected(queue::Refusal{})).error());
      if constexpr (!std::is_void_v<typename T::value_type>) (*this)(*value);
    } else if constexpr (is_a<T, std::optional>) {
      value.reset();
      if (decoder_.number() != 0) (*this)(value.emplace());
    } else if constexpr (is_a<T, std::vector>) {
      for (uint64_t left = decoder_.number(); left > 0 && decoder_.ok(); --left)
        (*this)(value.emplace_back());
    } else if constexpr (is_a<T, std::map>) {
      for (uint64_t left = decoder_.number(); left > 0 && decoder_.ok(); --left) {
        std::string key;
        decoder_(key);
        decoder_(value[key]);
      }
    } else if constexpr (std::is_same_v<T, queue::MessageId>) {
      decoder_(queue::Fixed{value.bytes});
    } else if constexpr (Composite<T>) {
      boost::pfr::for_each_field(value, [this](auto& member) { (*this)(member); });
    } else if constexpr (is_a<T, std::shared_ptr>) {
      value = bytes_;
    } else {
      decoder_(value);
    }
  }

 private:
  std::shared_ptr<const std::string> bytes_;
  queue::Decoder decoder_;
};

template <class T>
std::string transcribe(const T& value) {
  std::string bytes;
  TranscriptWriter{bytes}(value);
  return bytes;
}

template <class T>
queue::Outcome<T> read_outcome(std::string bytes) {
  queue::Outcome<T> outcome;
  TranscriptReader reader(std::make_shared<const std::string>(std::move(bytes)));
  reader(outcome);
  if (!reader.is_sound())
    return queue::refuse(queue::Refusal::unavailable, "another node's answer is malformed");
  return outcome;
}

}  // namespace stockade::service
