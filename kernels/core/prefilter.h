// The filter that turns pixels into cubic B-spline coefficients: sqrt(3) * pole^|k|, along one axis.
//
// It is usually run as a recursion. Cut off where its terms vanish, it needs no start-up rule for each padding, and
// gives a tile the same bits as the whole image.
//
// A pixel that is inf or NaN is a gap. It becomes its own coefficient, and each run between gaps is filtered alone, as
// under `border`. So a gap spoils only the results whose taps read it, and the spline still meets the other pixels.
#pragma once

#include "padding.h"

namespace warp::WARP_TARGET {

// warpcli/ops/sampling/prefilter.py holds the same two numbers.
template <class Real>
constexpr int kPrefilterRadius = same_type<Real, float> ? 13 : 28;

template <class V>
WARP_INLINE auto is_finite(V x) {
  return x - x == V{};
}

constexpr double kPole = -0.2679491924311227, kPrefilterGain = 1.7320508075688772;

// The sum of pole^k * pixel(k * side) over k > 0. The last finite pixel stands for a gap and for all beyond it.
template <class V, class Pixel>
WARP_INLINE V sum_up_to_gap(Pixel pixel, int side) {
  V sum{}, outer{};
  for (int k = kPrefilterRadius<Element<V>>; k >= 0; --k) {
    const V value = pixel(k * side);
    sum = select(is_finite(outer), (sum + outer) * Element<V>(kPole), value * Element<V>(kPole / (1 - kPole)));
    outer = value;
  }
  return sum;
}

// `pixel(k)` is the padded image k pixels along the axis.
template <class V, class Pixel>
WARP_INLINE V prefiltered(Pixel pixel) {
  V sum{};
  for (int k = kPrefilterRadius<Element<V>>; k > 0; --k) sum = (sum + (pixel(-k) + pixel(k))) * Element<V>(kPole);
  const V centre = pixel(0);
  sum += centre;
  if (any(!is_finite(sum))) {
    const V between_gaps = sum_up_to_gap<V>(pixel, -1) + sum_up_to_gap<V>(pixel, 1) + centre;
    sum = select(is_finite(sum), sum, select(is_finite(centre), between_gaps, centre));
  }
  return sum * Element<V>(kPrefilterGain);
}

}  // namespace warp::WARP_TARGET
