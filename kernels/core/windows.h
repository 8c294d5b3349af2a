// A point's window along one axis of a resize: the pixels that it reads, and their weights.
//
//   one sample         the taps of stencil.h, so that sums along x, then y, then z have the bits of any other warp
//   several samples    the sum of their taps' weights
//   stretched          the filter's own shape, as wide as the step, as in Pillow
//
// Taps of no weight are left out, so inf and NaN do not spread. A window with no terms makes the result the fill.
#pragma once

#include "resize_job.h"
#include "stencil.h"

namespace warp::WARP_TARGET {

template <class Real>
struct Term {
  int pixel;  // in memory, or kFilled
  Real weight;
};

// A power of two. Sums of whole numbers then stay exact until they are divided, and cannot overflow.
WARP_INLINE double sample_weight(const ResizeAxis& axis) {
  double weight = 1;
  for (i64 count = 1; count < axis.samples; count *= 2) weight /= 2;
  return weight;
}

// What the weights of a window add up to.
template <class Real>
WARP_INLINE Real window_total(const ResizeAxis& axis) {
  return axis.samples == kStretched ? Real(1) : Real(double(axis.samples) * sample_weight(axis));
}

// What the weights along y and z add up to: a column of the fill sums to this many times the fill.
template <class Real>
WARP_INLINE Real column_total(const ResizeJob& job) {
  return window_total<Real>(job.axis[2]) * window_total<Real>(job.axis[1]);
}

// The sums are divided by this last.
template <class Real>
WARP_INLINE Real total_weight(const ResizeJob& job) {
  return column_total<Real>(job) * window_total<Real>(job.axis[0]);
}

WARP_INLINE bool is_cut_off(const Axis& axis, double position) {
  return axis.padding == Padding::fov && !(position >= -0.5 && position < double(axis.size) - 0.5);
}

template <class Real>
WARP_INLINE Place<Real> place_at(double position) {
  const Place<double> place = split_near(position);
  return {place.cell, narrow_fraction<Real>(place.fraction)};
}

// Turns the weights of `count` taps from `first` on into a window, and returns its length.
template <class F, class Real>
WARP_INLINE int padded_window(const Axis& axis, int first, int count, Term<Real>* terms) {
  const bool is_inside = first >= 0 && first + count <= axis.size && is_held_whole(axis);
  int length = 0;
  for (int k = 0; k < count; ++k) {
    const Real weight = terms[k].weight;
    if (weight == 0) continue;
    int pixel[1] = {first + k};
    if (!is_inside) {
      pad(first + k, tap_padding(axis, F::spline), int(axis.size), pixel);
      if (pixel[0] != kFilled) pixel[0] = held_index(pixel[0], axis);
    }
    terms[length++] = {pixel[0], weight};
  }
  return length;
}

template <class F, class Real>
WARP_INLINE int one_sample_window(const Axis& axis, double position, Term<Real>* terms) {
  const Place<Real> place = place_at<Real>(position);
  Weights<Real, F, 0> weights;
  int index[F::taps];
  bool filled[F::taps];
  if (make_axis(axis, place, weights, index, filled)) return 0;
  int length = 0;
  WARP_UNROLL
  for (int k = 0; k < F::taps; ++k) {
    const Real weight = weights.whole ? Real(k == taps_below<F::taps>) : weights.of[0][k];
    const bool is_left_out = weight == 0 && (weights.whole || F::can_vanish(k));  // as in interpolate.h
    if (!is_left_out) terms[length++] = {filled[k] ? kFilled : index[k], weight};
  }
  return length;
}

template <class F, class Real>
WARP_INLINE int mean_window(const ResizeAxis& axis, double centre, bool keeps_rim, Term<Real>* terms) {
  constexpr int K = F::taps;
  const double samples = double(axis.samples), apart = abs(axis.step) / samples;
  const double lowest = centre - apart * (samples - 1) / 2;
  const int first_cell = int(floor(lowest));
  const int count = int(floor(lowest + apart * (samples - 1))) - first_cell + K;
  const Real share = Real(sample_weight(axis));
  for (int k = 0; k < count; ++k) terms[k].weight = 0;
  Real cut_off = 0;
  for (int sample = 0; sample < axis.samples; ++sample) {
    const double position = lowest + apart * sample;
    if (!keeps_rim && is_cut_off(axis.image, position)) {
      cut_off += share;
      continue;
    }
    const Place<Real> place = place_at<Real>(position);
    Real weights[K];
    F::weights(place.fraction, 0, weights);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) terms[place.cell - first_cell + k].weight += share * weights[k];
  }
  int length = padded_window<F>(axis.image, first_cell - taps_below<K>, count, terms);
  if (cut_off != 0) terms[length++] = {kFilled, cut_off};
  return length;
}

// Pillow and torch stretch the softer of the two usual cubics.
template <class F>
struct Stretched {
  using type = F;
};
template <>
struct Stretched<Filter<Mode::cubic>> {
  using type = KeysCubic<2>;
};

// Under `fov`, what lies beyond the image is left out.
template <class F, class Real>
WARP_INLINE int stretched_window(const ResizeAxis& axis, double centre, Term<Real>* terms) {
  constexpr int K = F::taps;
  const double step = abs(axis.step), reach = step * (K / 2);
  const int first = int(floor(centre - reach)) + 1, count = int(floor(centre + reach)) - first + 1;
  double total = 0;
  for (int k = 0; k < count; ++k) {
    const Place<Real> distance = place_at<Real>(abs(double(first + k) - centre) / step);
    Real weights[K];
    Stretched<F>::type::weights(distance.fraction, 0, weights);
    Real weight = 0;
    WARP_UNROLL
    for (int cell = 0; cell < K / 2; ++cell) weight = cell == distance.cell ? weights[taps_below<K> - cell] : weight;
    terms[k].weight = is_cut_off(axis.image, first + k) ? Real(0) : weight;
    total += terms[k].weight;
  }
  for (int k = 0; k < count; ++k) terms[k].weight *= Real(1 / total);
  return padded_window<F>(axis.image, first, count, terms);
}

template <class Real>
WARP_INLINE int unless_filled(const Term<Real>* terms, int length) {
  for (int k = 0; k < length; ++k)
    if (terms[k].pixel != kFilled) return length;
  return 0;
}

// Sets up to `axis.width` terms, and returns how many. Positions are less than kFar / 2 from the image.
template <class F, class Real>
WARP_INLINE int make_window(const ResizeJob& job, const ResizeAxis& axis, i64 point, Term<Real>* terms) {
  const double centre = axis.shift + double(axis.origin + point) * axis.step;
  if (axis.samples == 1) return one_sample_window<F>(axis.image, centre, terms);
  const double reach = (abs(axis.step) + 1) * F::taps;
  const bool fills = axis.image.padding == Padding::zeros || axis.image.padding == Padding::fov;
  if (fills && (centre < -reach || centre > double(axis.image.size) + reach)) return 0;
  const bool is_stretched = axis.samples == kStretched;
  if ((job.keeps_rim || is_stretched) && is_cut_off(axis.image, centre)) return 0;
  if constexpr (F::taps > 2 && !F::spline)
    if (is_stretched) return unless_filled(terms, stretched_window<F>(axis, centre, terms));
  return unless_filled(terms, mean_window<F>(axis, centre, job.keeps_rim, terms));
}

// Colour is weighted by this much more than its alpha, so that a transparent region keeps its own.
constexpr double kLeastAlpha = 1e-6;

template <class V>
WARP_INLINE V premultiplied(V colour, V alpha) {
  return colour * (alpha + Element<V>(kLeastAlpha));
}

template <class V>
WARP_INLINE V unpremultiplied(V colour, V alpha) {
  const V weight = alpha + Element<V>(kLeastAlpha);
  return select(weight == V{}, V{}, colour / weight);
}

// A channel's fill, as a pixel that is summed.
template <class Real>
WARP_INLINE Real summed_fill(const ResizeJob& job, i64 channel) {
  const Real fill = Real(job.fill[channel % kFills]);
  const bool is_colour = job.alpha_weighted && channel < job.channels - 1;
  return is_colour ? premultiplied(fill, Real(job.fill[job.channels - 1])) : fill;
}

}  // namespace warp::WARP_TARGET
