// Copying one pixel whose channels lie side by side, whatever their type.
#pragma once

#include <cstdint>

#include "../blocks.h"

namespace warp::WARP_TARGET {

constexpr int kWidestMove = 32;     // bytes in one load and store
constexpr int kWidestPixel = 1024;  // bytes of channels that are copied in one pass

template <int Bytes>
WARP_INLINE void move(char* to, const char* from) {
  using Part = Vector<char, (Bytes < WARP_VECTOR_BYTES ? Bytes : WARP_VECTOR_BYTES)>;
  WARP_UNROLL
  for (int part = 0; part < Bytes; part += sizeof(Part)) store(to + part, load<Part>(from + part));
}

// The widest move that fits in a pixel.
WARP_INLINE int widest_part(i64 size) { return at_most(1 << (31 - __builtin_clz(unsigned(size))), kWidestMove); }

// Covers a pixel of at least `Bytes` exactly. Only the widest move takes one of over twice its size.
template <int Bytes>
WARP_INLINE void move_in_parts(char* to, const char* from, i64 size) {
  const i64 last = size - Bytes;
  move<Bytes>(to, from);
  if constexpr (Bytes == kWidestMove)
    for (i64 done = Bytes; done < last; done += Bytes) move<Bytes>(to + done, from + done);
  move<Bytes>(to + last, from + last);
}

// The results outside and at NaN positions, as two pixels that blank points copy like any other.
class BlankPixels {
 public:
  static constexpr int kApart = kWidestPixel + 2 * kWidestMove;

  BlankPixels(const Job& job, i64 pixel_bytes) : element_size(size_of(job.image.type)) {
    for (int c = 0; c * element_size < kWidestMove; ++c) {
      __builtin_memcpy(bytes + c * element_size, &job.fill[c % kFills].bits, element_size);
      __builtin_memcpy(bytes + kApart + c * element_size, &job.fill[c % kFills].unknown_bits, element_size);
    }
    for (i64 done = kWidestMove; done < pixel_bytes + kWidestMove; done += kWidestMove) {
      __builtin_memcpy(bytes + done, bytes, kWidestMove);
      __builtin_memcpy(bytes + kApart + done, bytes + kApart, kWidestMove);
    }
  }

  uintptr_t from_channel(i64 channel) const { return uintptr_t(bytes + channel % kFills * element_size); }

 private:
  const int element_size;
  char bytes[2 * kApart];
};

}  // namespace warp::WARP_TARGET
