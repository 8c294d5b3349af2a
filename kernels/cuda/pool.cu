// Max pooling and its derivatives. Each element has one thread that writes it, so there are no atomics.
//
// core/pool_points.h does any element. Small windows, the usual ones, go through the same rules here with loops of a
// fixed length, so that all their loads are in flight together, and are laid out once for all of a thread's channels.
#include "threads.cuh"
#include "../core/pool_points.h"

namespace warp::device {

constexpr int kSmall = 27;  // the most loads to unroll

// With the windows' shape known, dividing by a stride or a dilation becomes a multiplication.
template <int Dim>
WARP_INLINE PoolJob specialised(PoolJob job) {
  const Constants known = constants();
  job.indices.type = Type(known.pool_types.indices);
  job.fault.type = Type(known.pool_types.fault);
  if (known.dense_rows) job.image.stride[0] = 1;
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a) {
    const auto& shape = known.windows[a];
    PoolAxis& axis = job.axis[a];
    axis = {
        a < Dim ? axis.size : 1, a < Dim ? axis.points : 1, shape.kernel, shape.stride, shape.dilation, shape.before};
  }
  return job;
}

// For this thread's share of the pixels, or of the points, `prepare(point)` gives a function to call with each channel.
template <class Offset, int Dim, class Prepare>
WARP_INLINE void for_each_element(const PoolJob& job, const Launch& launch, bool pixels, Prepare prepare) {
  i64 size[kMaxDims];
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a) size[a] = pixels ? job.axis[a].size : job.axis[a].points;
  _Pragma("unroll 1")
  for (auto point = first_point<Offset>(size, launch); point.rows > 0; point = point.next(launch)) {
    WARP_UNROLL
    for (int a = Dim; a < kMaxDims; ++a) point.at[a] = 0;
    const auto visit = prepare(point);
    _Pragma("unroll 1")
    for (Offset c = point.slot; c < Offset(job.channels); c += point.slots) visit(c);
  }
}

template <class Offset, int Dim, class Visit>
WARP_INLINE void for_each_site(const PoolJob& job, const Launch& launch, bool pixels, Visit visit) {
  for_each_element<Offset, Dim>(job, launch, pixels, [&](const Point<Offset>& point) {
    return [&](Offset c) { visit(Site{point.batch, c, point.at[0], point.at[1], point.at[2]}); };
  });
}

// Adaptive windows have a size of 0.
WARP_INLINE bool is_small(i64 x, i64 y, i64 z) {
  const double count = double(x) * double(y) * double(z);
  return count > 0 && count <= kSmall;
}

// A box of pixels or points that is read as if it had its greatest size, by repeating the last along each axis.
template <class Offset>
struct Clipped {
  Offset first[kMaxDims], last[kMaxDims], step[kMaxDims];

  WARP_INLINE void set(int axis, Span span, i64 spacing) {
    first[axis] = Offset(span.first), last[axis] = Offset(span.last), step[axis] = Offset(spacing);
  }
  WARP_INLINE bool has(int axis, i64 k) const { return first[axis] + Offset(k) * step[axis] <= last[axis]; }
  WARP_INLINE Point<Offset> at(Point<Offset> point, i64 x, i64 y, i64 z) const {
    const i64 k[kMaxDims] = {x, y, z};
    WARP_UNROLL
    for (int a = 0; a < kMaxDims; ++a) point.at[a] = at_most(first[a] + Offset(k[a]) * step[a], last[a]);
    return point;
  }
};

template <class Offset>
WARP_INLINE Offset index_at(const PoolJob& job, const Point<Offset>& pixel) {
  return Offset(index_of(job, pixel.at[0], pixel.at[1], pixel.at[2]));
}

template <class T, class Offset>
WARP_INLINE auto small_window(const PoolJob& job, const Point<Offset>& point) {
  Clipped<Offset> taps;
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a) taps.set(a, window(job.axis[a], point.at[a]), job.axis[a].dilation);
  return [&job, &point, taps](Offset c) {
    // Searched as an image of its own, in which rows count from 0 and each tap brings its whole index.
    const i64 height = job.axis[1].kernel;
    PoolJob box{};
    box.image.stride[1] = box.axis[1].dilation = box.axis[2].dilation = 1;
    box.image.stride[2] = height;
    const auto read = [&](i64 row, i64 x) {
      const Point<Offset> pixel = taps.at(point, x, row % height, row / height);
      const Stored<T> element = reinterpret_cast<const Stored<T>*>(job.image.data)[pixel.offset_in(job.image, c)];
      return Tap<decltype(+element), Offset>{element, index_at(job, pixel)};
    };
    const auto best = window_maximum<T>(box, job.axis[0].kernel, {0, height - 1}, {0, job.axis[2].kernel - 1}, read);
    reinterpret_cast<Stored<T>*>(job.pooled.data)[point.offset_in(job.pooled, c)] = Stored<T>(best.element);
    if (present(job.indices)) reinterpret_cast<i64*>(job.indices.data)[point.offset_in(job.indices, c)] = best.index;
  };
}

WARP_INLINE i64 overlap(int axis) { return constants().windows[axis].overlap; }

template <class T, class Offset>
WARP_INLINE auto small_overlap(const PoolJob& job, const Point<Offset>& pixel) {
  Clipped<Offset> points;
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a) points.set(a, windows_over(job.axis[a], pixel.at[a]), 1);
  return [&job, &pixel, points](Offset c) {
    const auto read = [&](i64 x, i64 y, i64 z) {
      const Point<Offset> point = points.at(pixel, x, y, z);
      const T cotangent = reinterpret_cast<const T*>(job.pooled.data)[point.offset_in(job.pooled, c)];
      const i64 index = reinterpret_cast<const i64*>(job.indices.data)[point.offset_in(job.indices, c)];
      const bool repeated = !(points.has(0, x) & points.has(1, y) & points.has(2, z));
      return Tap<Sum<T>, i64>{Sum<T>(number(cotangent)), index | -i64(repeated)};
    };
    const auto all = [&](int a) { return Span{0, overlap(a) - 1}; };
    reinterpret_cast<Sum<T>*>(job.image.data)[pixel.offset_in(job.image, c)] =
        pixel_gradient<Sum<T>>(index_at(job, pixel), all(0), all(1), all(2), read);
  };
}

template <class Offset, class T, int Dim>
__global__ void __launch_bounds__(kThreads) pool(const PoolJob given, const Launch launch) {
  const PoolJob job = specialised<Dim>(given);
  if (is_small(job.axis[0].kernel, job.axis[1].kernel, job.axis[2].kernel))
    for_each_element<Offset, Dim>(job, launch, false,
                                  [&](const Point<Offset>& point) { return small_window<T>(job, point); });
  else for_each_site<Offset, Dim>(job, launch, false, [&](const Site& point) { pool_point<T>(job, point); });
}

template <class Offset, class T, int Dim>
__global__ void __launch_bounds__(kThreads) pool_scatter(const PoolJob given, const Launch launch) {
  const PoolJob job = specialised<Dim>(given);
  if (is_small(overlap(0), overlap(1), overlap(2)))
    for_each_element<Offset, Dim>(job, launch, true,
                                  [&](const Point<Offset>& pixel) { return small_overlap<T>(job, pixel); });
  else for_each_site<Offset, Dim>(job, launch, true, [&](const Site& pixel) { scatter_pixel<T>(job, pixel); });
}

template <class Offset, class T, int Dim>
__global__ void __launch_bounds__(kThreads) pool_gather(const PoolJob given, const Launch launch) {
  const PoolJob job = specialised<Dim>(given);
  for_each_site<Offset, Dim>(job, launch, false, [&](const Site& point) { gather_point<T>(job, point); });
}

// Goes with a `pool_scatter` that has a `fault`.
template <class Offset, class T, int Dim>
__global__ void __launch_bounds__(kThreads) pool_check(const PoolJob given, const Launch launch) {
  const PoolJob job = specialised<Dim>(given);
  for_each_site<Offset, Dim>(job, launch, false,
                             [&](const Site& point) { check_index(job, *element_at<i64>(job.indices, point)); });
}

}  // namespace warp::device
