// The filter that turns pixels into cubic B-spline coefficients: sqrt(3) * pole^|k|, along one axis.
//
// It is usually run as a recursion. Cut off where its terms vanish, it needs no start-up rule for each padding, and
// gives a tile the same bits as the whole image.
#pragma once

#include "padding.h"

namespace warp::WARP_TARGET {

// warpcli/ops/sampling/prefilter.py holds the same two numbers.
template <class Real>
constexpr int kPrefilterRadius = same_type<Real, float> ? 13 : 28;

// `pixel(k)` is the padded image k pixels along the axis.
template <class V, class Pixel>
WARP_INLINE V prefiltered(Pixel pixel) {
  constexpr Element<V> root3 = Element<V>(1.7320508075688772), pole = Element<V>(-0.2679491924311227);
  V sum{};
  for (int k = kPrefilterRadius<Element<V>>; k > 0; --k) sum = (sum + (pixel(-k) + pixel(k))) * pole;
  return (sum + pixel(0)) * root3;
}

}  // namespace warp::WARP_TARGET
