// The weights of one axis's taps, and their derivatives with respect to position.
//
// The number of taps K names the stencil: 1 nearest, 2 linear, 4 cubic or B-spline. A derivative that jumps at a pixel
// centre (linear's first, cubic's second) looks to both sides there, which takes one more tap below: 3 and 5 are those
// wide stencils. Away from a centre they give the same numbers as the narrow ones.
#pragma once

#include "padding.h"

namespace warp::WARP_TARGET {

template <int K>
constexpr bool is_wide = K == 3 || K == 5;

template <class V, int K, int Order>
struct Weights {
  V of[Order + 1][K];  // [derivative][tap]
  Mask<V> whole;       // the value along this axis is the centre tap alone
};

WARP_INLINE int narrow_taps(Mode mode) {
  return mode == Mode::nearest ? 1 : mode == Mode::cubic || mode == Mode::bspline ? 4 : 2;
}

WARP_INLINE constexpr bool has_kinks(int narrow, int order) { return narrow > 1 && order >= narrow / 2; }

// A tap of weight zero contributes nothing, even if it holds inf or NaN.
template <class V>
WARP_INLINE V weigh(V weight, V value) { return select(weight != V{}, weight * value, V{}); }

// Derivative `d` of the weight of the tap at distance t (near) or 1 + t (far). The taps above mirror those below.
template <class V>
WARP_INLINE V linear_weight(V t, int d) { return d == 0 ? 1 - t : splat<V>(d == 1 ? -1 : 0); }

constexpr float kKeys = -0.75f;

template <class V>
WARP_INLINE V keys_near(V t, int d) {
  if (d == 0) return ((kKeys + 2) * t - (kKeys + 3)) * (t * t) + 1;
  if (d == 1) return (3 * (kKeys + 2) * t - 2 * (kKeys + 3)) * t;
  return 6 * (kKeys + 2) * t - 2 * (kKeys + 3);
}

template <class V>
WARP_INLINE V keys_far(V t, V rest, int d) {
  if (d == 0) return kKeys * (t * rest) * rest;
  if (d == 1) return kKeys * rest * (1 - 3 * t);
  return kKeys * (6 * t - 4);
}

template <class V>
WARP_INLINE V spline_near(V t) { return (t * 0.5f - 1) * (t * t) + Element<V>(2.0 / 3); }
template <class V>
WARP_INLINE V spline_far(V rest) { return rest * rest * rest * Element<V>(1.0 / 6); }

template <int K, int Order, class V>
WARP_INLINE Weights<V, K, Order> narrow_weights(V t, Mode mode) {
  Weights<V, K, Order> w;
  const V rest = 1 - t;
  w.whole = convert<Mask<V>>(t == V{});
  if constexpr (K == 4 && Order == 0) {
    if (mode == Mode::bspline) {
      return {{{spline_far(rest), spline_near(t), spline_near(rest), spline_far(t)}}, Mask<V>{}};
    }
  }
  WARP_UNROLL
  for (int d = 0; d <= Order; ++d) {
    const Element<V> mirrored = d == 1 ? -1 : 1;
    if constexpr (K == 1) {
      w.of[d][0] = splat<V>(d == 0 ? 1 : 0);
    } else if constexpr (K == 2) {
      w.of[d][0] = linear_weight(t, d);
      w.of[d][1] = d == 0 ? t : -w.of[d][0];
    } else {
      w.of[d][0] = keys_far(t, rest, d);
      w.of[d][1] = keys_near(t, d);
      w.of[d][2] = mirrored * keys_near(rest, d);
      w.of[d][3] = mirrored * keys_far(rest, t, d);
    }
  }
  return w;
}

// On a kink inside the image both sides count equally.
template <class V>
WARP_INLINE V share_of_lower_side(V fraction) { return select(fraction == V{}, splat<V>(0.5), V{}); }

// `lower` is how much of a wide stencil's jumping derivative comes from the cell below.
template <int K, int Order, class V>
WARP_INLINE Weights<V, K, Order> weights(V fraction, Mode mode, V lower) {
  if constexpr (!is_wide<K>) {
    return narrow_weights<K, Order>(fraction, mode);
  } else {
    const auto here = narrow_weights<K - 1, Order>(fraction, mode);
    const auto below = narrow_weights<K - 1, Order>(splat<V>(1), mode);
    Weights<V, K, Order> w;
    w.whole = here.whole;
    WARP_UNROLL
    for (int d = 0; d <= Order; ++d) {
      WARP_UNROLL
      for (int k = 0; k < K; ++k) {
        w.of[d][k] = k > 0 ? here.of[d][k - 1] : V{};
        if (d == K / 2) w.of[d][k] = (1 - lower) * w.of[d][k] + (k < K - 1 ? lower * below.of[d][k] : V{});
      }
    }
    return w;
  }
}

// The weights of a stencil that lies wholly inside the image.
template <int K, int Order, class V>
WARP_INLINE Weights<V, K, Order> interior_weights(V fraction, Mode mode) {
  return weights<K, Order>(fraction, mode, share_of_lower_side(fraction));
}

}  // namespace warp::WARP_TARGET
