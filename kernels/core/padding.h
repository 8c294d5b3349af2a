// Which pixel each tap reads. Padding is a map on whole-number indices:
//
//   zeros        . . | a b c d | . .       mirror   c b | a b c d | c b
//   border, fov  a a | a b c d | d d       wrap     c d | a b c d | a b
//   reflection   b a | a b c d | d c
#pragma once

#include "scalar.h"

namespace warp::WARP_TARGET {

constexpr int kFilled = -1;  // in place of an index: this tap reads the fill

WARP_INLINE Fill fill_of(const Job& job, i64 channel) {
#ifdef __CUDACC__
  // A variable index would move the whole job out of a GPU's registers, and the compiler makes one of any plain choice.
  // Where the fills are known to be equal, nothing is left of this.
  const Fill first = job.fill[0];
  u64 value = bit_cast<u64>(first.value), bits = first.bits, unknown_bits = first.unknown_bits;
  WARP_UNROLL
  for (int c = 1; c < kFills; ++c) {
    const u64 chosen = (int(channel) & (kFills - 1)) == c ? ~u64(0) : 0;
    value ^= (bit_cast<u64>(job.fill[c].value) ^ bit_cast<u64>(first.value)) & chosen;
    bits ^= (job.fill[c].bits ^ first.bits) & chosen;
    unknown_bits ^= (job.fill[c].unknown_bits ^ first.unknown_bits) & chosen;
  }
  return {bit_cast<double>(value), bits, unknown_bits};
#else
  return job.fill[channel & (kFills - 1)];
#endif
}

// How many of a stencil's K taps lie below its cell.
template <int K>
constexpr int taps_below = (K - 1) / 2;

// Zero where the padding does not repeat.
WARP_INLINE constexpr int period_of(Padding padding, int size) {
  switch (padding) {
    case Padding::reflection: return 2 * size;
    case Padding::mirror: return size > 1 ? 2 * size - 2 : 1;
    case Padding::wrap: return size;
    case Padding::zeros:
    case Padding::border:
    case Padding::fov: break;
  }
  return 0;
}

WARP_INLINE constexpr bool repeats(Padding padding) { return period_of(padding, 1) != 0; }

// `fov` cuts off at half a pixel (stencil.h). Up to there it repeats the edge, or mirrors a spline, as ITK does.
WARP_INLINE Padding tap_padding(const Axis& axis, bool spline) {
  if (axis.padding != Padding::fov) return axis.padding;
  return spline ? Padding::mirror : Padding::border;
}

// The pixels that K consecutive taps read, from `first` on.
template <int K, class I>
WARP_INLINE void pad(I first, Padding padding, int size, I (&pixel)[K]) {
  if (const int period = period_of(padding, size)) {
    const int turn = padding == Padding::reflection ? period - 1 : period;
    I phase = modulo(first, period);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      pixel[k] = select(phase < size, phase, turn - phase);
      phase = select(phase == period - 1, I{}, phase + 1);
    }
    return;
  }
  WARP_UNROLL
  for (int k = 0; k < K; ++k) {
    const I tap = first + k, clamped = at_most(at_least(tap, I{}), I{} + (size - 1));
    pixel[k] = padding == Padding::zeros ? select(tap == clamped, tap, I{} + kFilled) : clamped;
  }
}

WARP_INLINE bool is_held_whole(const Axis& axis) { return axis.extent == axis.size && axis.start == 0; }

// Where a pixel lies in memory. The clamp keeps filled taps, and a box that is too small, within the buffer.
template <class I>
WARP_INLINE I held_index(I pixel, const Axis& axis) {
  if (is_held_whole(axis)) return at_least(pixel, I{});
  const I shifted = pixel - int(axis.start);
  return at_most(at_least(select(shifted < 0, shifted + int(axis.size), shifted), I{}), I{} + int(axis.extent - 1));
}

}  // namespace warp::WARP_TARGET
