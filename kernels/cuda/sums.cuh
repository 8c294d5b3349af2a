// Adding to an array from many threads.
//
// Floating-point atomics round differently in each order. Integers do not, so a repeatable sum takes three launches:
//   measure   each element of the array keeps the size of its largest term
//   add       terms are scaled by that, rounded, and added to 64-bit integers in `Launch::sums`
//   finish    those are scaled back (finish.cu)
// The scale is the element's own, so a small sum is as accurate as a large one, and inf and NaN stay where they land.
#pragma once

#include "memory.cuh"

namespace warp::device {

enum class Pass : i64 { atomic, measure, add };

// Integers for each element. A double's second holds what rounding to the first left over.
template <class Real>
constexpr int kLimbs = sizeof(Real) / 4;

// Where the largest term is infinite, the first integer holds these flags instead.
constexpr u64 kPlusInfinity = 1, kMinusInfinity = 2;

template <class Real>
WARP_INLINE bool is_finite(Real x) {
  return x - x == 0;
}

// The power of two that brings every term below 2^sum_bits.
WARP_INLINE int scale_for(double largest, const Launch& launch) {
  return int(launch.sum_bits) - (int(bit_cast<u64>(largest) >> 52) - 1022);
}

template <class Real, class Offset>
WARP_INLINE void add_term(const Array& array, Offset offset, Real term, const Launch& launch) {
  Real* element = reinterpret_cast<Real*>(array.data) + offset;
  const Pass pass = Pass(constants().pass);
  if (pass == Pass::atomic) {
    atomicAdd(element, term);
  } else if (pass == Pass::measure) {
    // Without the sign, bits order as sizes do, with NaN above inf.
    if constexpr (same_type<Real, float>)
      atomicMax(reinterpret_cast<unsigned*>(element), bit_cast<unsigned>(term) << 1 >> 1);
    else atomicMax(reinterpret_cast<u64*>(element), bit_cast<u64>(term) << 1 >> 1);
  } else if (u64* sum = reinterpret_cast<u64*>(launch.sums) + i64(offset) * kLimbs<Real>; is_finite(*element)) {
    double rest = ::ldexp(double(term), scale_for(*element, launch));
    WARP_UNROLL
    for (int limb = 0; limb < kLimbs<Real>; ++limb) {
      const double whole = ::rint(rest);
      atomicAdd(sum + limb, u64(i64(whole)));
      rest = ::ldexp(rest - whole, int(launch.sum_bits));
    }
  } else if (!is_finite(term)) {
    atomicOr(sum, term > 0 ? kPlusInfinity : kMinusInfinity);
  }
}

template <class Real>
WARP_INLINE Real finished_sum(Real largest, const i64* sum, const Launch& launch) {
  if (!is_finite(largest))
    return sum[0] == kPlusInfinity ? largest : sum[0] == kMinusInfinity ? -largest : not_a_number<Real>();
  double total = 0;
  WARP_UNROLL
  for (int limb = kLimbs<Real> - 1; limb >= 0; --limb)
    total = ::ldexp(total, -int(launch.sum_bits)) + double(sum[limb]);
  return Real(::ldexp(total, -scale_for(largest, launch)));
}

}  // namespace warp::device
