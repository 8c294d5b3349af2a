// A stencil's taps one by one: to read them, to scatter a gradient to them, or to let them vote on a label.
#pragma once

#include "elements.h"
#include "stencil.h"

namespace warp::WARP_TARGET {

template <int K, int Dim>
constexpr int tap_count = Dim == 1   ? K
                          : Dim == 2 ? K * K
                                     : K * K * K;

struct Tap {
  int number;           // x runs fastest
  int along[kMaxDims];  // its place in each axis's K
};

template <int K, int Dim, class Visit>
WARP_INLINE void for_each_tap(Visit visit) {
  if constexpr (K == 2 && Dim > 0) {
    WARP_UNROLL
    for (int n = 0; n < tap_count<K, Dim>; ++n) visit(Tap{n, {n % 2, n / 2 % 2, n / 4}});
  } else {
    WARP_UNROLL_ON_GPU
    for (int z = 0; z < (Dim > 2 ? K : 1); ++z) {
      WARP_UNROLL_ON_GPU
      for (int y = 0; y < (Dim > 1 ? K : 1); ++y) {
        WARP_UNROLL
        for (int x = 0; x < (Dim > 0 ? K : 1); ++x) visit(Tap{(z * K + y) * K + x, {x, y, z}});
      }
    }
  }
}

// How much a tap counts in the value (Order 0), or in its derivative along `direction` (Order 1).
template <int Order, class V, class F, int Known, int Dim>
WARP_INLINE V tap_weight(const Weights<V, F, Known> (&weights)[Dim], const Tap& tap, const V* direction = nullptr) {
  V value = splat<V>(1), slope{};
  WARP_UNROLL
  for (int a = Dim - 1; a >= 0; --a) {
    const V weight = weights[a].of[0][tap.along[a]];
    if constexpr (Order == 1)
      slope = weigh(weight, slope) + weigh(value * weights[a].of[1][tap.along[a]], direction[a]);
    value *= weight;
  }
  return Order == 0 ? value : slope;
}

// In elements. Offset is Int<V> or Long<V>.
template <class Offset, class V, int Dim, class F, int Order>
WARP_INLINE Offset tap_offset(const Stencil<V, Dim, F, Order>& stencil, const Array& image, const Tap& tap) {
  Offset offset{};
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a)
    offset += convert<Offset>(stencil.index[a][tap.along[a]]) * Element<Offset>(image.stride[a]);
  return offset;
}

template <class V, int Dim, class F, int Order>
WARP_INLINE Mask<V> tap_filled(const Stencil<V, Dim, F, Order>& stencil, const Tap& tap) {
  Mask<V> filled = stencil.blank;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) filled = filled | stencil.filled[a][tap.along[a]];
  return filled;
}

// The label whose taps weigh most, and the smallest of them on a tie. Labels are compared as numbers, and what comes
// back is the winner's `bits`.
template <class Bits, class Number, class V, int Taps>
WARP_INLINE Bits vote(const Bits (&bits)[Taps], const Number (&label)[Taps], const V (&weight)[Taps]) {
  using M = Mask<V>;
  M contested{};
  WARP_UNROLL
  for (int i = 1; i < Taps; ++i) contested = contested | convert<M>(label[i] != label[0]);
  if (!any(contested)) return bits[0];

  Bits winner = bits[0];
  Number leader = label[0];
  V most{};
  WARP_UNROLL
  for (int i = 0; i < Taps; ++i) {
    V total{};
    WARP_UNROLL
    for (int j = 0; j < Taps; ++j) total += i == j ? weight[j] : select(label[j] == label[i], weight[j], V{});
    const M wins = convert<M>(total > most) | (convert<M>(total == most) & convert<M>(label[i] < leader));
    most = select(wins, total, most);
    leader = select(wins, label[i], leader);
    winner = select(wins, bits[i], winner);
  }
  return winner;
}

}  // namespace warp::WARP_TARGET
