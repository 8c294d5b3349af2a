// Vector lanes, from the GCC and Clang vector extensions. Include this before any header of core/.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>  // which takes a tenth as long to compile
#endif

#include <utility>

#include "../core/scalar.h"

#define WARP_OUT_OF_LINE __attribute__((noinline))
#define WARP_RARE __attribute__((noinline, cold))

namespace warp::WARP_TARGET {

template <class T, int Count>
struct VectorOf {
  typedef T type __attribute__((vector_size(Count * sizeof(T))));
};
template <class T, int Count = WARP_VECTOR_BYTES / sizeof(T)>
using Vector = typename VectorOf<T, Count>::type;

template <class V>
concept IsVector = requires(V v) {
  v[0];
  v + v;
};

// Masks are 32-bit lanes of all ones or all zeros, like indices, also beside doubles.
template <IsVector V>
struct Lane<V> {
  using Element = decltype(+V{}[0]);
  static constexpr int count = sizeof(V) / sizeof(Element);
  using Int = Vector<int, count>;
  using Long = Vector<i64, count>;
  using Mask = Int;
};

template <class V>
WARP_INLINE V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
WARP_INLINE void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// Consecutive elements of type T, converted. GCC 12 makes one instruction of this, but many of a vector's conversion.
template <class V, class T>
WARP_INLINE V load_as(const T* from) {
  if constexpr (same_type<T, Element<V>>) return load<V>(from);
  else
    return [&]<int... L>(std::integer_sequence<int, L...>) WARP_LAMBDA {
      return __builtin_convertvector(Int<V>{from[L]...}, V);
    }(std::make_integer_sequence<int, Lane<V>::count>{});
}

// Stores 32-bit lanes as 64-bit ones, times 2^shift. GCC 12 would take an oversized vector apart in memory.
template <IsVector I>
WARP_INLINE void store_widened(i64* to, I v, int shift = 0) {
  constexpr int half = Lane<I>::count / 2;
  const auto wide = __builtin_convertvector(v, Long<I>);
  if constexpr (sizeof wide <= WARP_VECTOR_BYTES) store(to, wide << shift);
  else
    [&]<int... L>(std::integer_sequence<int, L...>) WARP_LAMBDA {
      store(to, __builtin_shufflevector(wide, wide, L...) << shift);
      store(to + half, __builtin_shufflevector(wide, wide, (half + L)...) << shift);
    }(std::make_integer_sequence<int, half>{});
}

// Keeps GCC from working an address out again from its parts, for each lane.
template <class T>
WARP_INLINE T as_one_value(T value) {
  asm("" : "+r"(value));
  return value;
}

// A hint, which is harmless at any address.
template <int Bytes>
WARP_INLINE void prefetch(const void* from) {
  WARP_UNROLL
  for (int skip = 0; skip < Bytes; skip += 64) __builtin_prefetch(static_cast<const char*>(from) + skip);
}

// GCC 12 warns of an unset value inside AVX-512's unmasked intrinsics, so those with a mask are used.
constexpr int kAllLanes = -1;

template <class To, IsVector From>
WARP_INLINE To convert(From v) {
#if defined(__AVX2__)  // GCC 12 would do these in two halves
  if constexpr (same_type<From, Vector<int, 4>> && same_type<To, Vector<double, 4>>)
    return _mm256_cvtepi32_pd(__m128i(v));
  if constexpr (same_type<From, Vector<float, 4>> && same_type<To, Vector<double, 4>>) return _mm256_cvtps_pd(v);
  if constexpr (same_type<From, decltype(Vector<double, 4>{} < 0)> && same_type<To, Vector<int, 4>>)
    return To(_mm_shuffle_ps(_mm256_castps256_ps128(__m256(v)), _mm256_extractf128_ps(__m256(v), 1), 0x88));
  if constexpr (same_type<From, Vector<int, 4>> && same_type<To, decltype(Vector<double, 4>{} < 0)>)
    return To(_mm256_cvtepi32_epi64(__m128i(v)));
#endif
#if defined(__AVX512F__)
  if constexpr (same_type<From, Vector<int, 8>> && same_type<To, Vector<double, 8>>)
    return _mm512_maskz_cvtepi32_pd(kAllLanes, __m256i(v));
  if constexpr (same_type<From, Vector<float, 8>> && same_type<To, Vector<double, 8>>)
    return _mm512_maskz_cvtps_pd(kAllLanes, v);
#endif
  return __builtin_convertvector(v, To);
}

template <IsVector M, class V>
WARP_INLINE V select(M mask, V yes, V no) {
  return convert<decltype(yes < no)>(mask) < 0 ? yes : no;
}

// Bit i says whether lane i of a 32-bit mask is set.
template <IsVector M>
WARP_INLINE unsigned lane_bits(M mask) {
#if defined(__AVX512F__)
  if constexpr (sizeof(M) == 64) return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#endif
#if defined(__AVX2__)
  if constexpr (sizeof(M) == 32) return _mm256_movemask_ps(__m256(mask));
#endif
#if defined(__SSE2__)
  if constexpr (sizeof(M) == 16) return _mm_movemask_ps(__m128(mask));
#endif
  unsigned bits = 0;
  for (int i = 0; i < Lane<M>::count; ++i) bits |= unsigned(mask[i]) & (1u << i);
  return bits;
}

template <IsVector M>
WARP_INLINE bool any(M mask) {
#if defined(__SSE2__)
  if constexpr (sizeof(M) >= 16 && sizeof(M) <= WARP_VECTOR_BYTES) return lane_bits(mask) != 0;
#endif
  Element<M> all = 0;
  for (int i = 0; i < Lane<M>::count; ++i) all |= mask[i];
  return all != 0;
}

// Calls `visit(i)` for each set bit, from the lowest on.
template <class Visit>
WARP_INLINE void for_each_lane(unsigned bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(__builtin_ctz(bits));
}

#if defined(__AVX2__)  // GCC 12 would compare and blend
WARP_INLINE Vector<float, 4> at_most(Vector<float, 4> x, Vector<float, 4> limit) { return _mm_min_ps(limit, x); }
WARP_INLINE Vector<float, 8> at_most(Vector<float, 8> x, Vector<float, 8> limit) { return _mm256_min_ps(limit, x); }
WARP_INLINE Vector<double, 4> at_most(Vector<double, 4> x, Vector<double, 4> limit) { return _mm256_min_pd(limit, x); }
WARP_INLINE Vector<float, 8> at_least(Vector<float, 8> x, Vector<float, 8> limit) { return _mm256_max_ps(limit, x); }
#endif
#if defined(__AVX512F__)
WARP_INLINE Vector<float> at_most(Vector<float> x, Vector<float> limit) {
  return _mm512_maskz_min_ps(kAllLanes, limit, x);
}
WARP_INLINE Vector<double> at_most(Vector<double> x, Vector<double> limit) {
  return _mm512_maskz_min_pd(kAllLanes, limit, x);
}
WARP_INLINE Vector<float> at_least(Vector<float> x, Vector<float> limit) {
  return _mm512_maskz_max_ps(kAllLanes, limit, x);
}
#endif

// Lane i of the result is lane `Source{}(i)` of `low` and `high`, put end to end.
template <class V, class Source>
WARP_INLINE V shuffle(V low, V high, Source) {
  return [&]<int... Lanes>(std::integer_sequence<int, Lanes...>) WARP_LAMBDA {
    return __builtin_shufflevector(low, high, Source{}(Lanes)...);
  }(std::make_integer_sequence<int, sizeof(V) / sizeof(low[0])>{});
}

// Lane i of the result is lane `from[i]` of `values`, modulo their count.
template <class V, class Lanes>
WARP_INLINE V permute(V values, Lanes from) {
#if defined(__clang__)
  V result;
  for (int i = 0; i < Lane<V>::count; ++i) result[i] = values[from[i] & (Lane<V>::count - 1)];
  return result;
#else
  return __builtin_shuffle(values, from);
#endif
}

#if defined(__SSE2__) && !defined(__SSSE3__)
constexpr bool kShufflesBytes = false;
#else
constexpr bool kShufflesBytes = true;
#endif

// For |x| < 2^31.
template <IsVector V>
WARP_INLINE V floor(V x) {
#if defined(__AVX2__)
  if constexpr (same_type<V, Vector<float, 8>>) return _mm256_floor_ps(x);
  if constexpr (same_type<V, Vector<double, 4>>) return _mm256_floor_pd(x);
#endif
#if defined(__AVX512F__)
  if constexpr (same_type<V, Vector<float, 16>>) return _mm512_maskz_roundscale_ps(kAllLanes, x, _MM_FROUND_FLOOR);
  if constexpr (same_type<V, Vector<double, 8>>) return _mm512_maskz_roundscale_pd(kAllLanes, x, _MM_FROUND_FLOOR);
#endif
  const V truncated = convert<V>(convert<Int<V>>(x));
  return select(truncated > x, truncated - 1, truncated);
}

template <IsVector V>
WARP_INLINE V abs(V x) {
  using Bits = decltype(x < x);
  return V(Bits(x) & ~Bits(splat<V>(-0.0)));
}

// x * factor + shift for floats, with no rounding of the product.
template <IsVector V>
WARP_INLINE V fma(V x, V factor, V shift) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(x, factor, shift);
#elif defined(__FMA__) && WARP_VECTOR_BYTES == 32
  return _mm256_fmadd_ps(x, factor, shift);
#else
  using Wide = Vector<double, Lane<V>::count>;
  return convert<V>(convert<Wide>(x) * convert<Wide>(factor) + convert<Wide>(shift));
#endif
}

// The same for estimates and bounds, where no result depends on whether the product is rounded.
template <IsVector V>
WARP_INLINE V rough_fma(V x, V factor, V shift) {
#if defined(__AVX512F__) || (defined(__FMA__) && WARP_VECTOR_BYTES == 32)
  return fma(x, factor, shift);
#else
  return x * factor + shift;
#endif
}

// Floats below 2^22 as their nearest whole numbers plus `origin`, and how far the rounding moved them.
struct Rounded {
  Vector<int> whole;
  Vector<float> moved;

  WARP_INLINE explicit Rounded(Vector<float> x, int origin = 0) {
    constexpr float rounder = 0x1.8p23f;
    const Vector<float> raised = x + rounder;
    whole = Vector<int>(Vector<unsigned>(raised) + (unsigned(origin) - bit_cast<unsigned>(rounder)));
    moved = abs(x - (raised - rounder));
  }
};

template <IsVector V>
WARP_RARE V fmod(V x, double period) {
  for (int i = 0; i < Lane<V>::count; ++i) x[i] = fmod(Element<V>(x[i]), period);
  return x;
}

template <IsVector I>
WARP_RARE I modulo_by_lanes(I x, int period) {
  for (int i = 0; i < Lane<I>::count; ++i) x[i] = modulo(int(x[i]), period);
  return x;
}

// x86 has no vector remainder, and one period to either side is as far as most positions go.
template <IsVector I>
WARP_INLINE I modulo(I x, int period) {
  const I phase = x + (period & (x < 0)) - (period & (x >= period));
  return any((phase < 0) | (phase >= period)) ? modulo_by_lanes(x, period) : phase;
}

// 0, 1, 2, ...
template <class V>
WARP_INLINE V lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>)
             WARP_LAMBDA { return V{Element<V>(I)...}; }(std::make_integer_sequence<int, Lane<V>::count>{});
}

}  // namespace warp::WARP_TARGET
