// RFC 1321, written once for a word and for a vector of words.

#include "wire/sqs/md5.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace stockade::wire::sqs {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t block_bytes = 64;
constexpr std::array<uint32_t, 4> initial_state{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};

const std::array<uint32_t, 64> sines = [] noexcept {
  std::array<uint32_t, 64> table{};
  for (size_t i = 0; i < table.size(); ++i) {
    table[i] = static_cast<uint32_t>(std::fabs(std::sin(static_cast<double>(i + 1))) * 0x1p32);
  }
  return table;
}();

// A text as whole blocks: its own bytes, then one or two blocks with the padding and the length.
class Padded {
 public:
  Padded() = default;
  explicit Padded(std::string_view text) : text_(text), whole_(text.size() / block_bytes) {
    const size_t rest = text.copy(tail_.data(), block_bytes, whole_ * block_bytes);
    tail_[rest] = '\x80';
    const uint64_t bits = text.size() * 8;
    std::memcpy(&tail_[(block_count() - whole_) * block_bytes - sizeof bits], &bits, sizeof bits);
  }

  size_t block_count() const { return (text_.size() + 8) / block_bytes + 1; }
  const char* block(size_t index) const {
    return index < whole_ ? &text_[index * block_bytes] : &tail_[(index - whole_) * block_bytes];
  }

 private:
  std::string_view text_;
  size_t whole_ = 0;
  std::array<char, 2 * block_bytes> tail_{};
};

template <class Word>
[[gnu::always_inline]] inline void compress(std::array<Word, 4>& state, const std::array<Word, 16>& block) {
  constexpr std::array<unsigned, 16> shifts{7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21};
  auto [a, b, c, d] = state;
#pragma GCC unroll 64
  for (unsigned step = 0; step < 64; ++step) {
    Word sum = a + sines[step];
    switch (step / 16) {
      case 0:
        sum = sum + block[step] + (d ^ (b & (c ^ d)));
        break;
      case 1:
        sum = sum + block[(5 * step + 1) % 16] + (~d & c) + (d & b);
        break;
      case 2:
        sum = sum + block[(3 * step + 5) % 16] + (b ^ (c ^ d));
        break;
      default:
        sum = sum + block[7 * step % 16] + (c ^ (b | ~d));
    }
    const unsigned shift = shifts[step / 16 * 4 + step % 4];
    a = d;
    d = c;
    c = b;
    b += sum << shift | sum >> (32 - shift);
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
}

Md5 finish_alone(std::array<uint32_t, 4> state, const Padded& text, size_t next_block) {
  for (; next_block < text.block_count(); ++next_block) {
    std::array<uint32_t, 16> block{};
    std::memcpy(block.data(), text.block(next_block), block_bytes);
    compress(state, block);
  }
  return std::bit_cast<Md5>(state);
}

// The compiler spreads these over as many registers as the processor needs, and their chains overlap in time.
constexpr size_t lane_count = 16;
using Lanes = uint32_t __attribute__((vector_size(lane_count * sizeof(uint32_t))));

// Below this many unfinished texts, one at a time is faster.
constexpr size_t least_lanes = 3;

// Not under clang, which builds for the sanitizers: a version is chosen before they have started.
#if defined(__x86_64__) && !defined(__clang__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
[[gnu::flatten]] void md5_together(std::span<const std::string_view> texts, std::span<Md5> digests) {
  using Row = std::array<uint32_t, lane_count>;
  std::array<Padded, lane_count> padded;
  for (size_t lane = 0; lane < texts.size(); ++lane) padded[lane] = Padded(texts[lane]);
  std::array<Row, 4> state{};
  for (size_t i = 0; i < state.size(); ++i) state[i].fill(initial_state[i]);

  for (size_t index = 0;; ++index) {
    const auto is_unfinished = [&](const Padded& text) { return index < text.block_count(); };
    const bool is_last =
        std::count_if(padded.begin(), padded.begin() + texts.size(), is_unfinished) < ptrdiff_t{least_lanes};
    std::array<Row, 16> block{};
    for (size_t lane = 0; lane < texts.size(); ++lane) {
      if (index > padded[lane].block_count()) continue;
      if (is_last || !is_unfinished(padded[lane])) {
        digests[lane] = finish_alone({state[0][lane], state[1][lane], state[2][lane], state[3][lane]},
                                     padded[lane], index);
        continue;
      }
      const char* bytes = padded[lane].block(index);
#pragma GCC unroll 16
      for (size_t word = 0; word < 16; ++word) std::memcpy(&block[word][lane], bytes + 4 * word, 4);
    }
    if (is_last) return;
    auto vectors = std::bit_cast<std::array<Lanes, 4>>(state);
    compress(vectors, std::bit_cast<std::array<Lanes, 16>>(block));
    state = std::bit_cast<std::array<Row, 4>>(vectors);
  }
}

}  // namespace

Md5 md5(std::string_view bytes) { return finish_alone(initial_state, Padded(bytes), 0); }

void md5_each(std::span<const std::string_view> texts, std::span<Md5> digests) {
  for (size_t done = 0; done < texts.size();) {
    const size_t count = texts.size() - done < least_lanes ? 1 : std::min(texts.size() - done, lane_count);
    if (count == 1) {
      digests[done] = md5(texts[done]);
    } else {
      md5_together(texts.subspan(done, count), digests.subspan(done, count));
    }
    done += count;
  }
}

}  // namespace stockade::wire::sqs
