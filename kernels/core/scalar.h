// The scalar lane: one point at a time, as on CUDA. cpu/lanes.h overloads the same few operations for vectors.
// Core code is generic over a lane type V, and combines masks with &, | and !.
#pragma once

#include "job.h"

// A GPU keeps an array in registers only if every index is constant. A CPU has too few for a large stencil anyway.
#ifdef __CUDACC__
#define WARP_INLINE __device__ __forceinline__
#define WARP_UNROLL _Pragma("unroll")
#define WARP_UNROLL_ON_GPU _Pragma("unroll")
#define WARP_MATH(name) ::name
#else
#define WARP_INLINE inline __attribute__((always_inline))
#define WARP_UNROLL _Pragma("GCC unroll 32")
#define WARP_UNROLL_ON_GPU _Pragma("GCC unroll 1")
#define WARP_MATH(name) __builtin_##name
#endif
#define WARP_LAMBDA __attribute__((always_inline))

// Each instruction set has its own namespace, or the linker could hand one set's inline function to another.
#ifndef WARP_TARGET
#define WARP_TARGET device
#endif

namespace warp::WARP_TARGET {

template <class A, class B>
constexpr bool same_type = false;
template <class A>
constexpr bool same_type<A, A> = true;

template <class V>
struct Lane {
  using Element = V;
  using Int = int;
  using Long = i64;
  using Mask = bool;
  static constexpr int count = 1;
};
template <class V>
using Element = typename Lane<V>::Element;
template <class V>
using Int = typename Lane<V>::Int;
template <class V>
using Long = typename Lane<V>::Long;
template <class V>
using Mask = typename Lane<V>::Mask;
template <class V>
using Comparison = decltype(V{} < V{});  // a Mask whose lanes are as wide as V's

// Subtracting zero keeps the sign of -0, which adding it would not.
template <class V, class Scalar>
WARP_INLINE V splat(Scalar value) {
  return Element<V>(value) - V{};
}

template <class To, class From>
WARP_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  WARP_MATH(memcpy)(&to, &from, sizeof to);
  return to;
}

template <class To>
WARP_INLINE To convert(float x) {
  return To(x);
}
template <class To>
WARP_INLINE To convert(double x) {
  return To(x);
}
template <class To>
WARP_INLINE To convert(int x) {
  return To(x);
}
template <class To>
WARP_INLINE To convert(bool x) {
  return To(x);
}

template <class V>
WARP_INLINE V select(bool mask, V yes, V no) {
  return mask ? yes : no;
}
WARP_INLINE bool any(bool mask) { return mask; }
WARP_INLINE float floor(float x) { return WARP_MATH(floorf)(x); }
WARP_INLINE double floor(double x) { return WARP_MATH(floor)(x); }
WARP_INLINE float abs(float x) { return WARP_MATH(fabsf)(x); }
WARP_INLINE double abs(double x) { return WARP_MATH(fabs)(x); }
WARP_INLINE float fma(float x, float factor, float shift) { return WARP_MATH(fmaf)(x, factor, shift); }
WARP_INLINE float fmod(float x, double period) { return float(WARP_MATH(fmod)(double(x), period)); }
WARP_INLINE double fmod(double x, double period) { return WARP_MATH(fmod)(x, period); }

// In [0, period), whatever the sign of x.
WARP_INLINE int modulo(int x, int period) {
  const int remainder = x % period;
  return remainder < 0 ? remainder + period : remainder;
}

// Both keep a NaN in x.
template <class V>
WARP_INLINE V at_most(V x, V limit) {
  return limit < x ? limit : x;
}
template <class V>
WARP_INLINE V at_least(V x, V limit) {
  return limit > x ? limit : x;
}

template <class V>
WARP_INLINE V not_a_number() {
  return splat<V>(bit_cast<float>(0x7fc00000u));
}

}  // namespace warp::WARP_TARGET
