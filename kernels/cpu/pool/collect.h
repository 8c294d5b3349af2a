// The gradient of channels-last pixels, in vectors of channels. Each pixel collects from the windows over it and is
// written once, so nothing is cleared first and overlapping windows cannot race.
#pragma once

#include "boxes.h"

namespace warp::WARP_TARGET {

// The low halves of 64-bit indices, in two shuffles that x86 has. GCC makes five of a plain conversion.
template <class V>
WARP_INLINE Indices<V> load_indices(const i64* from) {
  if constexpr (sizeof(Element<V>) == 8) {
    return load<Indices<V>>(from);
  } else {
    constexpr int half = Lane<V>::count / 2;
    const auto pairs = Vector<double>(
        shuffle(load<V>(from), load<V>(from + half), [](int i) { return i / 4 * 4 + i % 2 * 2 + (i & 2) * half; }));
    return Indices<V>(shuffle(pairs, pairs, [](int i) { return 2 * i % half + 2 * i / half; }));
  }
}

// For indices whose channels are neighbours, and fill a vector.
inline void check_indices(const PoolJob& job, const Box& points) {
  using V = Vector<u64>;
  const u64 last = pixel_count(job) - 1;
  V outside{};  // gains a top bit from an index below 0 or past the last
  for_each_row(points, [&](Site point) WARP_LAMBDA {
    for (point.channel = 0; point.x < points.along[0].end; ++point.x) {
      const i64* indices = element_at<i64>(job.indices, point);
      for_each_group(points.channels, Lane<V>::count,
                     [&](i64 c) WARP_LAMBDA { outside |= load<V>(indices + c) | (last - load<V>(indices + c)); });
    }
  });
  for (int i = 0; i < Lane<V>::count; ++i)
    if (outside[i] >> 63) check_index(job, -1);
}

// The rows of points over one row of pixels.
template <class Real>
struct Rows {
  static constexpr int kMost = 16;
  int count = 0;
  const Real* cotangents[kMost];
  const i64* indices[kMost];
};

// `count` pixels from `first` on, `Count` vectors at once. Out of line, so that it has the registers to itself.
template <class Real, int Count>
WARP_OUT_OF_LINE void collect_row(const PoolJob& job, const Site& first, i64 count, i64 channels, const Span* columns,
                                  const Rows<Real>& rows) {
  using V = Vector<Real>;
  constexpr int lanes = Lane<V>::count;
  const i64 step = job.image.stride[0], cotangent_step = job.pooled.stride[0], index_step = job.indices.stride[0];
  const i64 index = index_of(job, first.x, first.y, first.z), last_row = rows.count - 1;
  Real* pixel = element_at<Real>(job.image, first);
  for (i64 i = 0; i < count; ++i, pixel += step)
    for_each_group({0, channels}, Count * lanes, [&](i64 c) WARP_LAMBDA {
      V sums[Count] = {};
      add_pixel_gradients(
          index + i, columns[i], {0, last_row}, {0, 0}, sums, [&](int j, i64 x, i64 row, i64) WARP_LAMBDA {
            return Tap<V, Indices<V>>{load<V>(rows.cotangents[row] + x * cotangent_step + c + j * lanes),
                                      load_indices<V>(rows.indices[row] + x * index_step + c + j * lanes)};
          });
      WARP_UNROLL
      for (int j = 0; j < Count; ++j) store(pixel + c + j * lanes, sums[j]);
    });
}

template <class Real>
void collect_across_channels(const PoolJob& job, const Box& pixels) {
  if (present(job.fault)) check_indices(job, points_over(job, pixels));
  const i64 channels = length(pixels.channels);
  const auto collect = channels % (8 * Lane<Vector<Real>>::count) == 0 ? collect_row<Real, 8> : collect_row<Real, 4>;
  Span columns[kStrip];
  for (Box strip = pixels; length(strip.along[0]) > 0; strip.along[0].begin += kStrip) {
    const i64 count = at_most<i64>(length(strip.along[0]), kStrip);
    for (i64 i = 0; i < count; ++i) columns[i] = windows_over(job.axis[0], strip.along[0].begin + i);
    for_each_row(strip, [&](const Site& first) {
      const Span ys = windows_over(job.axis[1], first.y), zs = windows_over(job.axis[2], first.z);
      Rows<Real> rows;
      for (Site point{first.batch, first.channel, 0, 0, zs.first}; point.z <= zs.last; ++point.z)
        for (point.y = ys.first; point.y <= ys.last; ++point.y, ++rows.count) {
          rows.cotangents[rows.count] = element_at<Real>(job.pooled, point);
          rows.indices[rows.count] = element_at<i64>(job.indices, point);
        }
      collect(job, first, count, channels, columns, rows);
    });
  }
}

// Following each window's one index is less work if many pixels would ask it, or with only a few vectors of channels.
template <class Real>
bool suits_collecting(const PoolJob& job, i64 channels) {
  constexpr int lanes = Lane<Vector<Real>>::count;
  double askers = 1,
         rows = 1;  // about how many pixels lie under a window, and at most how many rows of points over one
  for (int a = 0; a < kMaxDims; ++a) {
    const PoolAxis& axis = job.axis[a];
    const i64 extent = axis.kernel ? (axis.kernel - 1) * axis.dilation + 1 : axis.size / at_least(axis.points, 1LL);
    askers *= double(at_least(extent, 1LL));
    if (a > 0)
      rows *= double(at_most(axis.points, axis.kernel ? (extent - 1) / axis.stride + 1 : axis.points / axis.size + 2));
  }
  const bool neighbours = job.image.channel == 1 && job.pooled.channel == 1 && job.indices.channel == 1;
  return neighbours && channels >= 4 * lanes && askers <= 2 * lanes && rows <= Rows<Real>::kMost &&
         lanes_hold_indices<Vector<Real>>(job);
}

}  // namespace warp::WARP_TARGET
