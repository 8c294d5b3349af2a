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

// Sets one axis of a stencil, and returns whether that axis makes the point blank.
template <class V, class F, int Order>
WARP_INLINE Mask<V> make_axis(const Axis& axis, const Place<V>& place, Weights<V, F, Order>& axis_weights,
                              Int<V> (&index)[F::taps], Mask<V> (&filled)[F::taps]) {
  constexpr int K = F::taps;
  Int<V> pixel[K];
  pad(place.cell - taps_below<K>, tap_padding(axis, F::spline), int(axis.size), pixel);
  const V lower = share_of_lower_side<F>(place.fraction, pixel);
  auto w = weights<F, Order>(place.fraction, lower);

  // Where every tap reads one pixel, the result is that pixel exactly, not a rounded sum of its parts.
  Mask<V> flat = convert<Mask<V>>(lower == V{});
  WARP_UNROLL
  for (int k = F::wide + 1; k < K; ++k) flat = flat & (pixel[k] == pixel[k - 1]);
  w.whole = w.whole | convert<Comparison<V>>(flat);
  WARP_UNROLL
  for (int k = 0; k < K; ++k) {
    WARP_UNROLL
    for (int d = 1; d <= Order; ++d) w.of[d][k] = select(flat, V{}, w.of[d][k]);
    filled[k] = pixel[k] == kFilled;
    index[k] = held_index(pixel[k], axis);
  }
  axis_weights = w;

  const Mask<V> blank = flat & (pixel[taps_below<K>] == kFilled);
  if (axis.padding != Padding::fov) return blank;
  const Int<V> closest = nearest(place, axis, false).cell;
  return blank | (closest < 0) | (closest >= int(axis.size));
}

// `make` calls make_axis.
template <class V, int Dim, class F, int Order, class MakeAxis>
WARP_INLINE void make_stencil(const Job& job, const Place<V> (&place)[Dim], Stencil<V, Dim, F, Order>& stencil,
                              MakeAxis make) {
  Mask<V> blank{}, unknown{};
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    blank = blank | make(job.axis[a], place[a], stencil.weights[a], stencil.index[a], stencil.filled[a]);
    unknown = unknown | convert<Mask<V>>(place[a].fraction != place[a].fraction);
  }
  stencil.blank = blank | unknown;
  stencil.unknown = unknown;
}

template <class V, int Dim, class F, int Order>
WARP_INLINE void make_stencil(const Job& job, const Place<V> (&place)[Dim], Stencil<V, Dim, F, Order>& stencil) {
  make_stencil(job, place, stencil, [](auto&... arguments) WARP_LAMBDA { return make_axis(arguments...); });
}

// What a blank point gives in place of a sum over its taps.
template <class V, int Dim, class F, int Order>
WARP_INLINE V blank_result(const Job& job, const Stencil<V, Dim, F, Order>& stencil, i64 channel) {
  const V outside = Order == 0 ? splat<V>(fill_of(job, channel).value) : V{};
  return Order > 0 || job.keeps_nan ? select(stencil.unknown, not_a_number<V>(), outside) : outside;
}

}  // namespace warp::WARP_TARGET
