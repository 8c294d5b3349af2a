// The taps of one point, and where they lie in a channel of the image. Most points are Inside and need no padding.
#pragma once

#include "positions.cuh"
#include "../core/interpolate.h"

namespace warp::device {

template <class Offset>
struct TapAddress {
  Offset offset;  // safe to read even where filled
  bool filled;
};

template <class Real, int Dim, class F, int Order, class Offset>
struct Inside {
  static constexpr int taps = F::taps, order = Order;
  static constexpr bool wide = F::wide, padded = false;
  Weights<Real, F, Order> weights[Dim];
  Offset first = 0;

  WARP_INLINE Inside(const Job& job, const Place<Real> (&place)[Dim]) {
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      weights[a] = interior_weights<F, Order>(place[a].fraction);
      first += (place[a].cell - taps_below<taps> - int(job.axis[a].start)) * Offset(job.image.stride[a]);
    }
  }

  WARP_INLINE TapAddress<Offset> start(Offset plane) const { return {plane + first, false}; }
  WARP_INLINE TapAddress<Offset> step(const Array& image, TapAddress<Offset> from, int axis, int k) const {
    return {from.offset + k * Offset(image.stride[axis]), false};
  }
};

template <class Real, int Dim, class F, int Order, class Offset>
struct Padded : Stencil<Real, Dim, F, Order> {
  static constexpr int taps = F::taps, order = Order;
  static constexpr bool wide = F::wide, padded = true;

  Padded() = default;
  WARP_INLINE Padded(const Job& job, const Place<Real> (&place)[Dim]) { make_stencil(job, place, *this); }

  WARP_INLINE TapAddress<Offset> start(Offset plane) const { return {plane, this->blank}; }
  WARP_INLINE TapAddress<Offset> step(const Array& image, TapAddress<Offset> from, int axis, int k) const {
    return {from.offset + this->index[axis][k] * Offset(image.stride[axis]), bool(from.filled | this->filled[axis][k])};
  }
};

// On a pixel's centre, where a registration starts. With constant fractions, the compiler drops the taps off the axes.
template <class Real, int Dim, class F, int Order, class Offset>
struct Centred : Padded<Real, Dim, F, Order, Offset> {
  WARP_INLINE Centred(const Job& job, const Place<Real> (&place)[Dim]) {
    Place<Real> centre[Dim];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) centre[a] = {place[a].cell, 0};
    make_stencil(job, centre, *this);
  }
};

template <int Dim, class Footprint, class Offset>
WARP_INLINE TapAddress<Offset> address_of(const Footprint& footprint, const Array& image, Offset plane,
                                          const Tap& tap) {
  TapAddress<Offset> address = footprint.start(plane);
  WARP_UNROLL
  for (int a = Dim - 1; a >= 0; --a) address = footprint.step(image, address, a, tap.along[a]);
  return address;
}

template <int K, class Real, int Dim>
WARP_INLINE bool is_inside(const Job& job, const Place<Real> (&place)[Dim]) {
  bool inside = true;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    const int start = int(job.axis[a].start), end = at_most(start + int(job.axis[a].extent), int(job.axis[a].size));
    inside &= unsigned(place[a].cell - taps_below<K> - start) < unsigned(at_least(end - start - K + 1, 0));
  }
  return inside;
}

// Calls `visit(footprint)` with the cheapest that is right for every point of the warp, so its threads stay together.
template <class F, int Order, class Offset, class Real, int Dim, class Visit>
WARP_INLINE void with_footprint(const Job& job, const Place<Real> (&place)[Dim], Visit visit) {
  constexpr bool kinks = has_kinks<F, Order>;
  const auto all = [](bool vote) { return __all_sync(kAllLanes, vote); };
  if (all(is_inside<F::taps>(job, place) && !(kinks && whole_axes(place)))) {
    return visit(Inside<Real, Dim, F, Order, Offset>(job, place));
  }
  if constexpr (kinks && Order == 1) {
    if (all(whole_axes(place) == Dim)) return visit(Centred<Real, Dim, Wide<F>, Order, Offset>(job, place));
    if (all(is_inside<Wide<F>::taps>(job, place))) return visit(Inside<Real, Dim, Wide<F>, Order, Offset>(job, place));
  }
  visit(Padded<Real, Dim, Anywhere<F, Order>, Order, Offset>(job, place));
}

// The Source of core/interpolate.h, for C channels from `channel` on, which lies at `plane`.
template <class Footprint, int C, class Offset>
struct Reader {
  static constexpr int channels = C;
  static constexpr bool finite = false;
  using Cursor = TapAddress<Offset>;

  const Job& job;
  const Footprint& footprint;
  Offset plane, channel;

  WARP_INLINE Cursor start() const { return footprint.start(plane); }
  WARP_INLINE Cursor step(Cursor from, int axis, int k) const { return footprint.step(job.image, from, axis, k); }
  template <class Real, int K>
  WARP_INLINE void read(Cursor row, Real (&taps)[K][C]) const {
    const Array image = typed(job.image, constants().types.image);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      const Cursor tap = step(row, 0, k);
      WARP_UNROLL
      for (int c = 0; c < C; ++c) {
        const u64 bits = load_bits(image, tap.offset + c * Offset(image.channel));
        const bool may_copy = Footprint::order == 0;
        const Real value = may_copy ? decode_exactly<Real>(image.type, bits) : decode<Real>(image.type, bits);
        taps[k][c] = tap.filled ? Real(fill_of(job, channel + c).value) : value;
      }
    }
  }
};

// One channel's value, or its derivatives.
template <class Footprint, class Offset>
WARP_INLINE auto evaluate(const Job& job, const Footprint& footprint, const Point<Offset>& point, Offset channel) {
  const Reader<Footprint, 1, Offset> reader{job, footprint, point.plane_in(job.image, channel), channel};
  auto result = interpolate(reader, footprint.weights);
  if constexpr (Footprint::padded) apply_blanks(job, footprint, channel, result);
  return result;
}

// How many channels to have in flight. The edge is rare, and must not decide how many registers the kernel takes.
template <class Footprint, int Dim>
constexpr int group_for = Footprint::padded || tap_count<Footprint::taps, Dim> > 8 ? 1
                          : Dim == 3                                               ? 2
                                                                                   : kGroup;

}  // namespace warp::device
