// Most vectors of points have every tap inside the image. Those need no padding, and one offset serves all their taps.
#pragma once

#include "blocks.h"
#include "gather.h"
#include "../core/stencil.h"

namespace warp::WARP_TARGET {

// Where a stencil's first tap may lie, if the stencil is to count as inside.
struct Interior {
  int first[kMaxDims], room[kMaxDims];  // `room` indices from `first` on
  int start[kMaxDims], stride[kMaxDims];
  int last_offset = 0x7fffffff;

  Interior(const Job& job, int taps, Range slab = {0, kFar}) {
    for (int a = 0; a < job.ndim; ++a) {
      const Axis& axis = job.axis[a];
      Range pixels{axis.start, at_most(axis.start + axis.extent, axis.size)};
      if (a == job.ndim - 1) pixels = {at_least(pixels.begin, slab.begin), at_most(pixels.end, slab.end)};
      first[a] = int(pixels.begin);
      room[a] = has_short_offsets(job) ? int(at_least<i64>(pixels.end - pixels.begin - taps + 1, 0)) : 0;
      start[a] = int(axis.start);
      stride[a] = int(job.image.stride[a]);
    }
  }

  // Leaves out the last few stencils in memory, where reading whole words could pass the end of the buffer.
  void allow_overread(const Job& job, int taps) {
    i64 last = -kOverread / size_of(job.image.type);
    for (int a = 0; a < job.ndim; ++a) last += (job.axis[a].extent - taps) * at_least<i64>(job.image.stride[a], 0);
    last_offset = int(last);
  }

  void exclude_all() { room[0] = 0; }
};

// A block's vectors, by their first point.
struct Sorted {
  Line<int> offset;  // of the first tap, for vectors that are inside
  struct List {
    short first[kBlock / 2];
    int count;
    const short* begin() const { return first; }
    const short* end() const { return first + count; }
  } inside, edge;
};

// A derivative with kinks takes the narrow stencil for vectors that are off them, and the wide one for the rest.
enum class Vectors { all, off_kinks, on_kinks };

// Returns whether the two lists hold all of the block.
template <int Dim, Vectors Which = Vectors::all, class Real>
WARP_INLINE bool sort_vectors(const Interior interior, int taps, const Located<Real>& located, Sorted& sorted) {
  using I = Int<Vector<Real>>;
  using Unsigned = Vector<unsigned, Lane<I>::count>;  // offsets of points outside may wrap around; they are not used
  const int below = (taps - 1) / 2, count = located.count;
  int inside = 0, edge = 0;
  for (int i = 0; i < count; i += Lane<I>::count) {
    if (Which != Vectors::all && any(located.template on_kink<Dim>(i)) != (Which == Vectors::on_kinks)) continue;
    I outside{};
    Unsigned offset{};
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      const I tap = load<I>(&located.cell[a][i]) - (below + interior.start[a]);
      outside |= Unsigned(tap - (interior.first[a] - interior.start[a])) >= unsigned(interior.room[a]);
      offset += Unsigned(tap) * unsigned(interior.stride[a]);
    }
    store(&sorted.offset[i], offset);
    if (any(outside | (I(offset) > interior.last_offset))) sorted.edge.first[edge++] = short(i);
    else sorted.inside.first[inside++] = short(i);
  }
  sorted.inside.count = inside;
  sorted.edge.count = edge;
  return (inside + edge) * Lane<I>::count >= count;
}

// Asks for the pixels that a smooth field reads some rows after this vector's, and in a volume some slices after.
// The processor does not foresee them, as no two rows take quite the same path through memory.
template <int Dim, int K, int Bytes, class T>
WARP_INLINE void prefetch_taps(const T* first_tap, const i64 (&stride)[kMaxDims]) {
  if constexpr (Dim == 2) prefetch<Bytes>(first_tap + (K + 2) * stride[1]);
  if constexpr (Dim == 3) {
    WARP_UNROLL
    for (int z = 0; z < K; ++z) prefetch<Bytes>(first_tap + (K + 1) * stride[1] + z * stride[2]);
    prefetch<Bytes>(first_tap + (K + 4) * stride[2]);
  }
}

template <class Real, int Dim, int K, int Order>
WARP_INLINE void interior_weights_at(Mode mode, const Located<Real>& located, int i,
                                     Weights<Vector<Real>, K, Order> (&weights)[Dim]) {
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) weights[a] = interior_weights<K, Order>(load<Vector<Real>>(&located.fraction[a][i]), mode);
}

}  // namespace warp::WARP_TARGET
