#include "net/hot_bodies.h"

#include <sys/mman.h>

#include <bit>
#include <cstdint>

namespace stockade::net {
namespace {

std::shared_ptr<const Descriptor> memory_file_of(std::string_view bytes) {
  Descriptor file(memfd_create("body", MFD_CLOEXEC));
  if (!file || write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return nullptr;
  return std::make_shared<const Descriptor>(std::move(file));
}

}  // namespace

std::weak_ptr<const Descriptor> HotBodies::file_for(std::string_view body,
                                                    const std::shared_ptr<const void>& owner) {
  if (body.size() < least_bytes || body.size() > most_bytes || owner.use_count() == 0) return {};
  Place& place = places_[std::bit_cast<uintptr_t>(body.begin()) % places_.size()];
  // While its owner lives, no other body can have that address.
  const bool is_current = !place.owner.expired();
  if (!is_current || place.body.begin() != body.begin() || place.body.size() != body.size()) {
    if (!is_current || --place.lead == 0) place = {.owner = owner, .body = body, .lead = 1};
    return {};
  }
  place.lead = std::min(place.lead + 1, hot);
  if (place.lead == hot && !place.file && make_room(body.size())) {
    place.file = memory_file_of(body);
    if (!place.file) place.lead = 1;
  }
  return place.file;
}

// Each failure wears down one other body, so files that are still being sent stay.
bool HotBodies::make_room(size_t bytes) {
  for (Place& place : places_) {
    if (place.owner.expired()) place = {};
    if (place.file) bytes += place.body.size();
  }
  if (bytes <= most_bytes_in_all) return true;
  Place& worn = places_[next_to_wear_++ % places_.size()];
  if (worn.file && --worn.lead == 0) worn = {};
  return false;
}

}  // namespace stockade::net
