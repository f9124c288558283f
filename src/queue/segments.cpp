#include "queue/segments.h"

#include <utility>

#include "queue/codec.h"

namespace stockade::queue {
namespace {

constexpr size_t entry_header_size = sizeof(Sequence) + sizeof(uint32_t);
constexpr Sequence origin_marker = 0;

void append_entry(std::string& out, Sequence sequence, const auto& append_payload) {
  const size_t offset = out.size();
  out.append(entry_header_size, '\0');
  append_payload();
  const auto size = static_cast<uint32_t>(out.size() - offset - entry_header_size);
  std::memcpy(&out[offset], &sequence, sizeof sequence);
  std::memcpy(&out[offset + sizeof sequence], &size, sizeof size);
}

std::optional<SegmentEntry> read_entry(std::string_view bytes) {
  Decoder decoder(bytes);
  SegmentEntry entry;
  uint32_t size = 0;
  decoder(Fixed{entry.sequence}, Fixed{size});
  entry.payload = decoder.take(size);
  if (!decoder.ok()) return std::nullopt;
  entry.whole = bytes.substr(0, entry_header_size + size);
  return entry;
}

}  // namespace

std::optional<SegmentEntry> SegmentEntry::read(std::string_view segment, size_t offset) {
  if (offset >= segment.size()) return std::nullopt;
  segment.remove_prefix(offset);
  std::optional<SegmentEntry> entry = read_entry(segment);
  if (!entry) return std::nullopt;
  const std::optional<SegmentEntry> next = read_entry(segment.substr(entry->whole.size()));
  if (!next || next->sequence != origin_marker) return entry;

  Decoder decoder(next->payload);
  Origin& origin = entry->origin.emplace();
  decoder(Fixed{origin.epoch}, origin.sequence);
  entry->whole = segment.substr(0, entry->whole.size() + next->whole.size());
  return decoder.ok() ? entry : std::nullopt;
}

void Segments::append(Sequence sequence, Slot& slot, const Message& message) {
  const size_t offset = open_.size();
  if (offset == 0) open_.reserve(std::min(last_size_, full_size));
  append_entry(open_, sequence, [&] { encode_payload(open_, message.id, message.content); });
  if (const Origin& origin = message.origin; origin.sequence != 0)
    append_entry(open_, origin_marker, [&] { Encoder{open_}(Fixed{origin.epoch}, origin.sequence); });
  account(slot, offset);
}

void Segments::append(Slot& slot, const SegmentEntry& entry) {
  const size_t offset = open_.size();
  open_ += entry.whole;
  account(slot, offset);
}

void Segments::account(Slot& slot, size_t offset) {
  slot.location = {next_number_ << Location::offset_bits | offset};
  slot.size = static_cast<uint32_t>(open_.size() - offset);
  Use& use = uses_[next_number_];
  use.size += slot.size;
  use.live += slot.size;
  live_bytes_ += slot.size;
  total_bytes_ += slot.size;
  if (open_.size() >= full_size) close_segment();
}

void Segments::close_segment() {
  if (open_.empty()) return;
  last_size_ = open_.size();
  closed_.push_back({next_number_++, std::make_shared<const std::string>(std::exchange(open_, {}))});
}

void Segments::release(const Slot& slot) {
  const uint64_t number = slot.location.segment();
  Use& use = *uses_.find(number);
  use.live -= slot.size;
  live_bytes_ -= slot.size;
  if (use.live > 0) return;
  if (number == next_number_) close_segment();
  total_bytes_ -= use.size;
  uses_.erase(number);
  dropped_.push_back(number);
}

void Segments::clear() {
  close_segment();
  uses_.scan(0, [this](uint64_t number, const Use&) {
    dropped_.push_back(number);
    return true;
  });
  uses_.clear();
  live_bytes_ = total_bytes_ = 0;
}

void Segments::seal(Changes& changes) {
  close_segment();
  // A segment that was emptied before it was written need not be.
  std::erase_if(dropped_,
                [this](uint64_t number) { return !closed_.empty() && number >= closed_.front().number; });
  std::erase_if(closed_, [this](const Segment& segment) { return uses_.find(segment.number) == nullptr; });
  std::ranges::sort(dropped_);
  sealed_end_ = next_number_;
  changes.segments = std::exchange(closed_, {});
  changes.dropped_segments = std::exchange(dropped_, {});
}

std::vector<uint64_t> Segments::pick_sparse() {
  std::vector<uint64_t> picked;
  if (!wasteful()) return picked;
  size_t looks_left = 4096;
  size_t bytes = 0;
  sparse_cursor_ = uses_
                       .scan(sparse_cursor_,
                             [&](uint64_t number, const Use& use) {
                               if (looks_left-- == 0 || bytes >= 2 * base::mib) return false;
                               if (number < sealed_end_ && 2 * use.live < use.size) {
                                 picked.push_back(number);
                                 bytes += use.size;
                               }
                               return true;
                             })
                       .value_or(0);
  return picked;
}

void Segments::restore_size(uint64_t number, uint32_t size) {
  uses_[number].size = size;
  restore_next_number(number + 1);
}

bool Segments::restore_use(const Slot& slot) {
  Use* use = uses_.find(slot.location.segment());
  if (use == nullptr || slot.size == 0 || slot.size > use->size - use->live) return false;
  if (use->live == 0) total_bytes_ += use->size;
  use->live += slot.size;
  live_bytes_ += slot.size;
  return true;
}

// A segment with no survivor was dropped in the commit that removed its last message.
void Segments::finish_restoring() {
  sealed_end_ = next_number_;
  const auto is_live = [](uint64_t, const Use& use) { return use.live > 0; };
  for (auto dead = uses_.scan(0, is_live); dead; dead = uses_.scan(*dead, is_live)) uses_.erase(*dead);
}

}  // namespace stockade::queue
