// The types that arrays hold, and the rule for reading and writing each.
#pragma once

#include "scalar.h"

namespace warp::WARP_TARGET {

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};
struct Boolean {
  unsigned char bits;
};

template <class T>
struct Tag {
  using type = T;
};

// Calls `visit(Tag<T>{})` with the C++ type for `type`.
template <class Visit>
WARP_INLINE void with_type(Type type, Visit&& visit) {
  switch (type) {
    case Type::boolean: return visit(Tag<Boolean>{});
    case Type::u8: return visit(Tag<unsigned char>{});
    case Type::i8: return visit(Tag<signed char>{});
    case Type::u16: return visit(Tag<unsigned short>{});
    case Type::i16: return visit(Tag<short>{});
    case Type::u32: return visit(Tag<unsigned>{});
    case Type::i32: return visit(Tag<int>{});
    case Type::u64: return visit(Tag<u64>{});
    case Type::i64: return visit(Tag<i64>{});
    case Type::f16: return visit(Tag<Half>{});
    case Type::bf16: return visit(Tag<BFloat>{});
    case Type::f32: return visit(Tag<float>{});
    case Type::f64: return visit(Tag<double>{});
    case Type::none: return;
  }
}

WARP_INLINE int size_of(Type type) {
  int size = 0;
  with_type(type, [&](auto tag) { size = sizeof(typename decltype(tag)::type); });
  return size;
}

WARP_INLINE bool present(const Array& array) { return array.type != Type::none; }

// A double cannot hold every 64-bit integer, so those are copied, not summed, at whole-number positions.
template <class F>
WARP_INLINE bool copies_whole_positions(const Job& job) {
  return !F::spline && job.image.type == job.out.type && (job.out.type == Type::i64 || job.out.type == Type::u64);
}

// An element as a number that C++ can compare, with nothing lost.
template <class T>
WARP_INLINE T number(T element) {
  return element;
}
WARP_INLINE int number(Boolean element) { return element.bits != 0; }

// A 16-bit float from the low bits of an integer, in lanes of any count.
template <class V>
WARP_INLINE V from_bits(Int<V> bits, Tag<BFloat>) {
  return bit_cast<V>(bits << 16);
}
template <class V>
WARP_INLINE V from_bits(Int<V> bits, Tag<Half>) {
  const Int<V> rest = bits & 0x7fff;
  const Int<V> subnormal = bit_cast<Int<V>>(convert<V>(rest) * 0x1p-24f);
  const Int<V> normal = (rest << 13) + 0x38000000;
  const Int<V> finite = rest < 0x400 ? subnormal : normal;
  return bit_cast<V>((bits ^ rest) << 16 | (rest < 0x7c00 ? finite : normal + 0x38000000));
}
WARP_INLINE float number(BFloat element) { return from_bits<float>(element.bits, Tag<BFloat>{}); }
WARP_INLINE float number(Half element) { return from_bits<float>(element.bits, Tag<Half>{}); }

// Drops the low `Bits` bits, with ties to even.
template <int Bits>
WARP_INLINE unsigned round_off(unsigned bits) {
  return (bits + (1u << (Bits - 1)) - 1 + ((bits >> Bits) & 1)) >> Bits;
}

// NaNs keep their payload both ways, so that a whole-number position returns its pixel bit for bit.
WARP_INLINE Half to_half(float x) {
  const unsigned bits = bit_cast<unsigned>(x), rest = bits & 0x7fffffffu, payload = (rest >> 13) & 0x3ffu;
  const unsigned subnormal = bit_cast<unsigned>(abs(x) + 0.5f) - 0x3f000000u;
  const unsigned finite = rest < 0x38800000u ? subnormal : at_most(round_off<13>(rest - 0x38000000u), 0x7c00u);
  const unsigned nan = 0x7c00u | (payload ? payload : 0x200u);
  return {static_cast<unsigned short>(((bits >> 16) & 0x8000u) | (rest > 0x7f800000u ? nan : finite))};
}

WARP_INLINE BFloat to_bfloat(float x) {
  const unsigned bits = bit_cast<unsigned>(x), nan = (bits >> 16) | (bits & 0x7f0000u ? 0 : 0x40u);
  return {static_cast<unsigned short>(x != x ? nan : round_off<16>(bits))};
}

template <class T>
constexpr bool is_signed = T(-1) < T(0);
template <class T>
constexpr T kHighest = T(~u64(0) >> (64 - 8 * sizeof(T) + is_signed<T>));

// NaN becomes 0.
template <class T, class V>
WARP_INLINE V at_least_lowest(V x) {
  if constexpr (is_signed<T>) x = x == x ? x : V{};
  return at_least(splat<V>(T(~kHighest<T>)), x);
}

// to_integer for floats and a type of up to 16 bits. Adding 1.5 * 2^23 leaves the rounded number in the low bits.
template <class T, class V>
WARP_INLINE Int<V> to_low_bits(V x) {
  return bit_cast<Int<V>>(at_most(splat<V>(kHighest<T>), at_least_lowest<T>(x)) + 0x1.8p23f);
}

// Rounds with ties to even, and saturates.
template <class T, class Real>
WARP_INLINE T to_integer(Real x) {
  if constexpr (sizeof(T) <= 2 && same_type<Real, float>) {
    return T(to_low_bits<T>(x));
  } else {
    x = at_least_lowest<T>(x);
    return x < Real(kHighest<T>) ? T(WARP_MATH(rint)(double(x))) : kHighest<T>;
  }
}

template <class T, class Real>
WARP_INLINE T to_element(Real x) {
  if constexpr (same_type<T, float> || same_type<T, double>) return T(x);
  else if constexpr (same_type<T, Half>) return to_half(float(x));
  else if constexpr (same_type<T, BFloat>) return to_bfloat(float(x));
  else if constexpr (same_type<T, Boolean>) return {x > Real(0.5)};
  else return to_integer<T>(x);
}

}  // namespace warp::WARP_TARGET
