// How pooling kernels walk over their share, which is a box of the array that they write: no two threads meet.
#pragma once

#include "../ranges.h"
#include "../../core/pool_points.h"

namespace warp::WARP_TARGET {

// `Share::blocks` counts images here, and `Share::slab` lies along the slowest axis that is longer than 1.
struct Box {
  Range batches, channels, along[kMaxDims];
  int slab_axis = 0;

  // `extent` says whether it is a box of pixels or of points.
  Box(const PoolJob& job, const Share& share, i64 PoolAxis::* extent)
      : batches(share.blocks), channels(share.channels) {
    for (int a = 0; a < kMaxDims; ++a) {
      along[a] = {0, job.axis[a].*extent};
      if (along[a].end > 1) slab_axis = a;
    }
    along[slab_axis] = share.slab;
  }
};

// The points whose windows reach into a slab of pixels.
inline Box points_over(const PoolJob& job, Box box) {
  const int a = box.slab_axis;
  const Range slab = box.along[a];
  for (int b = 0; b < kMaxDims; ++b) box.along[b] = {0, job.axis[b].points};
  box.along[a] = {windows_over(job.axis[a], slab.begin).first, windows_over(job.axis[a], slab.end - 1).last + 1};
  return box;
}

// Visits the first site of each row of a box, in its first channel.
template <class Visit>
WARP_INLINE void for_each_row(const Box& box, Visit visit) {
  for (i64 batch = box.batches.begin; batch < box.batches.end; ++batch)
    for (i64 z = box.along[2].begin; z < box.along[2].end; ++z)
      for (i64 y = box.along[1].begin; y < box.along[1].end; ++y)
        visit(Site{batch, box.channels.begin, box.along[0].begin, y, z});
}

// Visits each channel of each image as a box of its own.
template <class Visit>
WARP_INLINE void for_each_channel(const Box& box, Visit visit) {
  Box part = box;
  for (i64 batch = box.batches.begin; batch < box.batches.end; ++batch)
    for (i64 channel = box.channels.begin; channel < box.channels.end; ++channel) {
      part.batches = {batch, batch + 1};
      part.channels = {channel, channel + 1};
      visit(part);
    }
}

constexpr int kStrip = 1024;  // columns whose windows are worked out once, for all rows

// Lanes of integers as wide as V's own, so that one comparison chooses both an element and its index.
template <class V>
using Indices = decltype(V{} < V{});

template <class V>
WARP_INLINE bool lanes_hold_indices(const PoolJob& job) {
  return sizeof(Element<V>) == 8 || pixel_count(job) < (1LL << 31);
}

template <class V, class T>
WARP_INLINE V load_lanes(const T* from, i64 stride) {
  if (stride == 1) return convert<V>(load<Vector<T, Lane<V>::count>>(from));
  V v{};
  WARP_UNROLL
  for (int i = 0; i < Lane<V>::count; ++i) v[i] = from[i * stride];
  return v;
}

// Elements 0, 2, 4, ... It reads nothing past the last of them.
template <class V, class T>
WARP_INLINE V load_every_other(const T* from) {
  constexpr int count = Lane<V>::count;
  return shuffle(load_lanes<V>(from, 1), load_lanes<V>(from + count - 1, 1),
                 [](int i) { return 2 * i + (2 * i >= count); });
}

// Elements `x[0]` to `x[last]`, which rise and span a vector or more. It reads nothing outside them.
template <class V, class T>
WARP_INLINE V load_rising(const T* from, Indices<V> x) {
  constexpr int count = Lane<V>::count;
  const auto last = x[count - 1] - (count - 1);
  V elements = permute(load_lanes<V>(from + last, 1), x - last);
  for (auto first = x[0]; first < last; first += count) {
    const Indices<V> lanes = x - first;
    elements = (lanes & -count) == 0 ? permute(load_lanes<V>(from + first, 1), lanes) : elements;
  }
  return elements;
}

template <class T, class V>
WARP_OUT_OF_LINE void store_apart(T* to, i64 stride, V v) {
  for (int i = 0; i < Lane<V>::count; ++i) to[i * stride] = T(v[i]);
}

template <class T, class V>
WARP_INLINE void store_lanes(T* to, i64 stride, V v) {
  if (stride == 1) store(to, convert<Vector<T, Lane<V>::count>>(v));
  else store_apart(to, stride, v);
}

}  // namespace warp::WARP_TARGET
