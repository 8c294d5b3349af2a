// Vectors of points that are not wholly inside the image. Each tap has its own 64-bit offset, or reads the fill.
#pragma once

#include "blocks.h"
#include "gather.h"
#include "../core/taps.h"

namespace warp::WARP_TARGET {

template <class Real>
struct EdgeTap {
  static constexpr int lanes = Lane<Vector<Real>>::count;
  i64 offset[lanes];
  int filled[lanes];
};

// One copy serves every axis and dimension, which makes the build much shorter. Only linear would notice the call.
template <class V, class F, int Order>
WARP_OUT_OF_LINE Mask<V> make_shared_axis(const Axis& __restrict axis, const Place<V>& place,
                                          Weights<V, F, Order>& weights, Int<V> (&index)[F::taps],
                                          Mask<V> (&filled)[F::taps]) {
  return make_axis(axis, Place<V>(place), weights, index, filled);
}

template <class Real, int Dim, class F, int Order>
struct Edge {
  using V = Vector<Real>;
  static constexpr int K = F::taps;
  Stencil<V, Dim, F, Order> stencil;
  EdgeTap<Real> taps[tap_count<K, Dim>];

  WARP_OUT_OF_LINE Edge(const Job& __restrict job, const Located<Real>& located, int i) {
    Place<V> places[Dim];
    located.places_at(i, places);
    if constexpr (K == 2 || K == 3) make_stencil(job, places, stencil);
    else make_stencil(job, places, stencil, make_shared_axis<V, F, Order>);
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

// Whether the two taps of a row always lie within one pair of neighbours in memory, in a whole image of Reals.
WARP_OUT_OF_LINE inline bool has_paired_taps(const Job& job) {
  for (int a = 0; a < job.ndim; ++a)
    if (repeats(job.axis[a].padding) || !is_held_whole(job.axis[a])) return false;
  return job.image.type == job.real && job.image.stride[0] == 1 && job.axis[0].size > 1 && has_short_offsets(job);
}

// A quicker Edge for linear taps in such an image. It loads pairs as the interior does, and then picks from them.
template <class Real, int Dim, class F, int Order>
struct PairedEdge {
  using V = Vector<Real>;
  Stencil<V, Dim, F, Order> stencil;

  WARP_INLINE PairedEdge(const Job& job, const Located<Real>& located, int i) {
    Place<V> places[Dim];
    located.places_at(i, places);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a)
      if (repeats(job.axis[a].padding) || !is_held_whole(job.axis[a])) __builtin_unreachable();
    make_stencil(job, places, stencil);
    pair = at_most(at_least(places[0].cell, Int<V>{}), Int<V>{} + int(job.axis[0].size - 2));
    for_each_tap<2, Dim - 1>([&](const Tap& row) WARP_LAMBDA {
      Int<V> offset = pair;
      WARP_UNROLL
      for (int a = 1; a < Dim; ++a) offset += stencil.index[a][row.along[a - 1]] * int(job.image.stride[a]);
      store(offsets[row.number], offset);
    });
    asm("" : "+m"(offsets));  // loading a lane from memory is quicker than taking it out of a register
  }

  WARP_INLINE void read(const Real* plane, V fill, V (&values)[tap_count<2, Dim>]) const {
    V run[2];
    for_each_tap<2, Dim>([&](const Tap& tap) WARP_LAMBDA {
      if (tap.along[0] == 0) gather<2>(plane, offsets[tap.number / 2], run);
      const V value = select(stencil.index[0][tap.along[0]] == pair, run[0], run[1]);
      values[tap.number] = select(tap_filled(stencil, tap), fill, value);
    });
  }

 private:
  Int<V> pair;  // the index of its first pixel
  int offsets[tap_count<2, Dim - 1>][Lane<V>::count];
};

// The values of `count` taps in one channel.
template <class Real>
void read_taps(const Job& job, const char* plane, i64 channel, const EdgeTap<Real>* taps, int count,
               Vector<Real>* values);

}  // namespace warp::WARP_TARGET
