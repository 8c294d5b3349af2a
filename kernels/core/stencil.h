// The taps and weights of a point anywhere: inside, on the edge, far outside or unknown.
#pragma once

#include "locate.h"
#include "weights.h"

namespace warp::WARP_TARGET {

template <class V, int Dim, class F, int Order>
struct Stencil {
  Weights<V, F, Order> weights[Dim];
  Int<V> index[Dim][F::taps];  // into the box in memory; safe to read even where filled
  Mask<V> filled[Dim][F::taps];
  Mask<V> blank;    // the result is the fill and its derivatives are zero, whatever the taps hold
  Mask<V> unknown;  // blank because the position is NaN
};

// How much of the image a segment between two taps sees: 0 flat, 1 running into the fill, 2 two different pixels.
template <class I>
WARP_INLINE I sight(I a, I b) {
  return select(a == b, I{}, select((a == kFilled) | (b == kFilled), I{} + 1, I{} + 2));
}

// The kink rule. Linear takes the slope of the side that sees more of the image, and the mean where they see as much.
template <class F, class V>
WARP_INLINE V share_of_lower_side(V fraction, const Int<V> (&pixel)[F::taps]) {
  if constexpr (!F::wide) return V{};
  const V mean = share_of_lower_side(fraction);
  if constexpr (F::wide && F::kink_order == 1) {
    const Int<V> below = sight(pixel[0], pixel[1]), above = sight(pixel[1], pixel[2]);
    return select(below > above, mean + mean, select((below < above) | (below == 0), V{}, mean));
  }
  return mean;
}

template <class V, int Dim, class F, int Order>
WARP_INLINE void make_stencil(const Job& job, const Place<V> (&place)[Dim], Stencil<V, Dim, F, Order>& stencil) {
  using M = Mask<V>;
  constexpr int K = F::taps;
  M blank{}, unknown{};
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    const Axis& axis = job.axis[a];
    const V fraction = place[a].fraction;
    Int<V> pixel[K];
    pad(place[a].cell - taps_below<K>, tap_padding(axis, F::spline), int(axis.size), pixel);
    const V lower = share_of_lower_side<F>(fraction, pixel);
    auto w = weights<F, Order>(fraction, lower);

    // Where every tap reads one pixel, the result is that pixel exactly, not a rounded sum of its parts.
    M flat = convert<M>(lower == V{});
    WARP_UNROLL
    for (int k = F::wide + 1; k < K; ++k) flat = flat & (pixel[k] == pixel[k - 1]);
    w.whole = w.whole | flat;
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      WARP_UNROLL
      for (int d = 1; d <= Order; ++d) w.of[d][k] = select(flat, V{}, w.of[d][k]);
      stencil.filled[a][k] = pixel[k] == kFilled;
      stencil.index[a][k] = held_index(pixel[k], axis);
    }
    stencil.weights[a] = w;

    blank = blank | (flat & (pixel[taps_below<K>] == kFilled));
    if (axis.padding == Padding::fov) {
      const Int<V> closest = nearest(place[a], axis, false).cell;
      blank = blank | (closest < 0) | (closest >= int(axis.size));
    }
    unknown = unknown | convert<M>(fraction != fraction);
  }
  stencil.blank = blank | unknown;
  stencil.unknown = unknown;
}

// What a blank point gives in place of a sum over its taps.
template <class V, int Dim, class F, int Order>
WARP_INLINE V blank_result(const Job& job, const Stencil<V, Dim, F, Order>& stencil, i64 channel) {
  const V outside = Order == 0 ? splat<V>(fill_of(job, channel).value) : V{};
  return Order > 0 || job.keeps_nan ? select(stencil.unknown, not_a_number<V>(), outside) : outside;
}

}  // namespace warp::WARP_TARGET
