// Sums over a stencil, one axis at a time: the value of the image, or its derivatives with respect to position.
//
// A Source says how to reach memory and nothing else:
//   channels, finite           how many channels it reads at once, and whether they are sure to be finite
//   Cursor, start()            a row of taps
//   step(cursor, axis, k)      the row at tap k of that axis
//   read(cursor, V[K][channels])
#pragma once

#include "taps.h"

namespace warp::WARP_TARGET {

// Partial derivatives over some axes. Term t differentiates along axis a as often as t's a-th digit in base Order + 1.
template <int Order, int Axes>
constexpr int term_count = (Order + 1) * term_count<Order, Axes - 1>;
template <int Order>
constexpr int term_count<Order, 0> = 1;

template <class V, int Channels, int Order, int Axes>
struct Jet {
  V term[term_count<Order, Axes>][Channels];
};

template <int Order>
WARP_INLINE constexpr int degree(int term) {
  constexpr int base = Order + 1;
  return term % base + term / base % base + term / (base * base);
}

template <int Order>
WARP_INLINE constexpr int term_along(int axis) {
  return axis == 0 ? 1 : axis == 1 ? Order + 1 : term_count<Order, 2>;
}

// Sums over axes 0 to Along.
template <int Along, class Source, class V, class F, int Order, int Dim>
WARP_INLINE auto contract(const Source& source, const Weights<V, F, Order> (&weights)[Dim],
                          const typename Source::Cursor& cursor) {
  constexpr int K = F::taps, C = Source::channels, parts = term_count<Order, Along>;
  const Weights<V, F, Order>& w = weights[Along];
  Jet<V, C, Order, Along + 1> sum;
  Jet<V, C, Order, Along> centre{};
  const auto each_term = [](auto visit) WARP_LAMBDA {
    WARP_UNROLL
    for (int t = 0; t < parts * (Order + 1); ++t) {
      WARP_UNROLL
      for (int c = 0; c < C; ++c)
        if (degree<Order>(t) <= Order) visit(t, c);
    }
  };
  const auto add_tap = [&](int k, const V(*part)[C]) WARP_LAMBDA {
    each_term([&](int t, int c) WARP_LAMBDA {
      const int d = t / parts;
      const V value = part[t % parts][c];
      if (d > 0 || F::can_vanish(k)) sum.term[t][c] += weigh(w.of[d][k], value);
      else if (k > 0 || !F::wide) sum.term[t][c] += w.of[0][k] * value;
      if (d == 0 && k == taps_below<K>) centre.term[t][c] = value;
    });
  };

  each_term([&](int t, int c) WARP_LAMBDA { sum.term[t][c] = splat<V>(-0.0); });  // x + -0 is x, so this costs nothing
  if constexpr (Along == 0) {
    V row[K][C];
    source.read(cursor, row);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) add_tap(k, &row[k]);
  } else {
    const auto add_slice = [&](int k) WARP_LAMBDA {
      add_tap(k, contract<Along - 1>(source, weights, source.step(cursor, Along, k)).term);
    };
    if constexpr (K == 2 || (K == 4 && Order == 0 && Along * C == 1)) {
      WARP_UNROLL
      for (int k = 0; k < K; ++k) add_slice(k);
    } else {
      WARP_UNROLL_ON_GPU
      for (int k = 0; k < K; ++k) add_slice(k);
    }
  }
  // Other value weights are zero only at a whole-number position. One choice keeps out inf and NaN and keeps every bit.
  if constexpr (!Source::finite) {
    each_term([&](int t, int c) WARP_LAMBDA {
      if (t < parts) sum.term[t][c] = select(w.whole, centre.term[t][c], sum.term[t][c]);
    });
  }
  return sum;
}

// The derivatives of the highest order: the value; the gradient; or the Hessian's lower triangle, row by row.
template <int Dim, int Order>
constexpr int partial_count = Order == 0   ? 1
                              : Order == 1 ? Dim
                                           : Dim * (Dim + 1) / 2;

WARP_INLINE constexpr int hessian_entry(int a, int b) { return a > b ? a * (a + 1) / 2 + b : b * (b + 1) / 2 + a; }

template <class V, int Channels, int Dim, int Order>
struct Partials {
  V of[Channels][partial_count<Dim, Order>];
};

template <class Source, class V, class F, int Order, int Dim>
WARP_INLINE auto interpolate(const Source& source, const Weights<V, F, Order> (&weights)[Dim]) {
  const auto jet = contract<Dim - 1>(source, weights, source.start());
  Partials<V, Source::channels, Dim, Order> result;
  WARP_UNROLL
  for (int c = 0; c < Source::channels; ++c) {
    if constexpr (Order == 0) result.of[c][0] = jet.term[0][c];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      if constexpr (Order == 1) result.of[c][a] = jet.term[term_along<1>(a)][c];
      if constexpr (Order == 2) {
        WARP_UNROLL
        for (int b = 0; b <= a; ++b)
          result.of[c][hessian_entry(a, b)] = jet.term[term_along<2>(a) + term_along<2>(b)][c];
      }
    }
  }
  return result;
}

// The gradient itself (Order 1), or the Hessian times `direction` (Order 2).
template <int Order, class V, int Dim>
WARP_INLINE V gradient_along(const V (&partials)[partial_count<Dim, Order>], const V (&direction)[Dim], int axis) {
  if constexpr (Order == 1) return partials[axis];
  V sum{};
  WARP_UNROLL
  for (int b = 0; b < Dim; ++b) sum += partials[Order == 2 ? hessian_entry(axis, b) : 0] * direction[b];
  return sum;
}

// The Source whose tap t, in the order of taps.h, is `value(t)`.
template <class V, int K, bool Finite, class Value>
struct TapsByNumber {
  static constexpr int channels = 1;
  static constexpr bool finite = Finite;
  using Cursor = int;

  Value value;

  WARP_INLINE Cursor start() const { return 0; }
  WARP_INLINE Cursor step(Cursor from, int axis, int k) const { return from + k * (axis == 1 ? K : K * K); }
  WARP_INLINE void read(Cursor row, V (&taps)[K][1]) const {
    WARP_UNROLL
    for (int k = 0; k < K; ++k) taps[k][0] = value(row + k);
  }
};

template <class V, int Channels, int Dim, class F, int Order>
WARP_INLINE void apply_blanks(const Job& job, const Stencil<V, Dim, F, Order>& stencil, i64 first_channel,
                              Partials<V, Channels, Dim, Order>& result) {
  WARP_UNROLL
  for (int c = 0; c < Channels; ++c) {
    const V blank = blank_result(job, stencil, first_channel + c);
    WARP_UNROLL
    for (int p = 0; p < partial_count<Dim, Order>; ++p) result.of[c][p] = select(stencil.blank, blank, result.of[c][p]);
  }
}

}  // namespace warp::WARP_TARGET
