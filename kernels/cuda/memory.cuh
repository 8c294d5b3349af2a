// Elements of any type, in and out of device memory. Types are constants, so each switch here leaves one instruction.
#pragma once

#include "threads.cuh"

namespace warp::device {

// The array with its type from `constants`. Named near its use, a switch on that folds before it is copied for each
// tap and footprint, which takes a third off the time to compile a gradient.
WARP_INLINE Array typed(Array array, i64 type) {
  array.type = Type(type);
  return array;
}

// For arrays that this launch does not write.
template <class Offset>
WARP_INLINE u64 load_bits(const Array& array, Offset offset) {
  switch (size_of(array.type)) {
    case 1: return __ldg(reinterpret_cast<const unsigned char*>(array.data) + offset);
    case 2: return __ldg(reinterpret_cast<const unsigned short*>(array.data) + offset);
    case 4: return __ldg(reinterpret_cast<const unsigned*>(array.data) + offset);
    default: return __ldg(reinterpret_cast<const u64*>(array.data) + offset);
  }
}

template <class Offset>
WARP_INLINE void store_bits(const Array& array, Offset offset, u64 bits) {
  switch (size_of(array.type)) {
    case 1: reinterpret_cast<unsigned char*>(array.data)[offset] = static_cast<unsigned char>(bits); break;
    case 2: reinterpret_cast<unsigned short*>(array.data)[offset] = static_cast<unsigned short>(bits); break;
    case 4: reinterpret_cast<unsigned*>(array.data)[offset] = static_cast<unsigned>(bits); break;
    default: reinterpret_cast<u64*>(array.data)[offset] = bits;
  }
}

template <class T>
WARP_INLINE T from_bits(u64 bits) {
  if constexpr (sizeof(T) == 1) return bit_cast<T>(static_cast<unsigned char>(bits));
  else if constexpr (sizeof(T) == 2) return bit_cast<T>(static_cast<unsigned short>(bits));
  else if constexpr (sizeof(T) == 4) return bit_cast<T>(static_cast<unsigned>(bits));
  else return bit_cast<T>(bits);
}

// With every bit kept, even a NaN's payload.
template <class Real>
WARP_INLINE Real decode_exactly(Type type, u64 bits) {
  Real value = 0;
  with_type(type, [&](auto tag) { value = Real(number(from_bits<typename decltype(tag)::type>(bits))); });
  return value;
}

// The same number. The GPU converts a float16 in one instruction, but loses a NaN's payload.
template <class Real>
WARP_INLINE Real decode(Type type, u64 bits) {
#ifdef __CUDA_ARCH__
  if (type == Type::f16) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
    return value;
  }
#endif
  return decode_exactly<Real>(type, bits);
}

template <class Real, class Offset>
WARP_INLINE Real load(const Array& array, Offset offset) {
  return decode<Real>(array.type, load_bits(array, offset));
}

template <class Real, class Offset>
WARP_INLINE void store(const Array& array, Offset offset, Real value) {
  with_type(array.type, [&](auto tag) {
    using T = typename decltype(tag)::type;
    reinterpret_cast<T*>(array.data)[offset] = to_element<T>(value);
  });
}

}  // namespace warp::device
