// Vectors of points that are not wholly inside the image. Each tap has its own 64-bit offset, or reads the fill.
#pragma once

#include "blocks.h"
#include "../core/taps.h"

namespace warp::WARP_TARGET {

template <class Real>
struct EdgeTap {
  static constexpr int lanes = Lane<Vector<Real>>::count;
  i64 offset[lanes];
  int filled[lanes];
};

template <class Real, int Dim, class F, int Order>
struct Edge {
  using V = Vector<Real>;
  static constexpr int K = F::taps;
  Stencil<V, Dim, F, Order> stencil;
  EdgeTap<Real> taps[tap_count<K, Dim>];

  WARP_OUT_OF_LINE Edge(const Job& __restrict job, const Located<Real>& located, int i) {
    Place<V> places[Dim];
    located.places_at(i, places);
    make_stencil(job, places, stencil);
    if (all_blank()) return;
    const bool is_short = has_short_offsets(job);
    for_each_tap<K, Dim>([&](const Tap& tap) WARP_LAMBDA {
      if (is_short) store(taps[tap.number].offset, convert<Long<V>>(tap_offset<Int<V>>(stencil, job.image, tap)));
      else set_long_offset(job.image, tap);
      store(taps[tap.number].filled, tap_filled(stencil, tap));
    });
  }

  // Then `taps` is not set.
  bool all_blank() const { return !any(!stencil.blank); }

 private:
  WARP_OUT_OF_LINE void set_long_offset(const Array& image, Tap tap) {
    store(taps[tap.number].offset, tap_offset<Long<V>>(stencil, image, tap));
  }
};

// The values of `count` taps in one channel.
template <class Real>
void read_taps(const Job& job, const char* plane, i64 channel, const EdgeTap<Real>* taps, int count,
               Vector<Real>* values);

}  // namespace warp::WARP_TARGET
