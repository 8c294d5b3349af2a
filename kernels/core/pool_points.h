// Each pooling kernel for one element that it writes: all that a CUDA thread does. T is the type of `pooled`.
#pragma once

#include "pool.h"

namespace warp::WARP_TARGET {

// A pixel or a point.
struct Site {
  i64 batch, channel, x, y, z;
};

template <class T>
WARP_INLINE T* element_at(const Array& array, const Site& site) {
  return reinterpret_cast<T*>(array.data) + site.batch * array.batch + site.channel * array.channel +
         site.x * array.stride[0] + site.y * array.stride[1] + site.z * array.stride[2];
}

template <class T>
WARP_INLINE T* channel_at(const Array& array, const Site& site) {
  return element_at<T>(array, {site.batch, site.channel, 0, 0, 0});
}

// `pool`, for a point.
template <class T>
WARP_INLINE void pool_point(const PoolJob& job, const Site& point) {
  const Stored<T>* channel = channel_at<Stored<T>>(job.image, point);
  const Span xs = window(job.axis[0], point.x), ys = window(job.axis[1], point.y), zs = window(job.axis[2], point.z);
  const auto best = window_maximum<T>(job, tap_count(job.axis[0], xs), ys, zs, [&](i64 row, i64 k) WARP_LAMBDA {
    const i64 x = xs.first + k * job.axis[0].dilation;
    return Tap<decltype(+Stored<T>{}), i64>{channel[row + x * job.image.stride[0]], x};
  });
  *element_at<Stored<T>>(job.pooled, point) = Stored<T>(best.element);
  if (present(job.indices)) *element_at<i64>(job.indices, point) = best.index;
}

// Whether an index lies in the image. One that does not is reported, and never followed.
WARP_INLINE bool check_index(const PoolJob& job, i64 index) {
  if (u64(index) < u64(pixel_count(job))) return true;
  if (present(job.fault)) *reinterpret_cast<i64*>(job.fault.data) = 1;
  return false;
}

// `pool_gather`, for a point.
template <class T>
WARP_INLINE void gather_point(const PoolJob& job, const Site& point) {
  const i64 index = *element_at<i64>(job.indices, point);
  *element_at<T>(job.pooled, point) =
      check_index(job, index) ? channel_at<T>(job.image, point)[offset_of_index(job, index)] : T{};
}

// What gradients of type T are summed in: float, or double.
template <class T>
using Sum = decltype(number(T{}) + 0.0f);

// `pool_scatter`, for a pixel. It follows no index, so a job with a `fault` also needs `check_index` for each point.
template <class T>
WARP_INLINE void scatter_pixel(const PoolJob& job, const Site& pixel) {
  const Span xs = windows_over(job.axis[0], pixel.x), ys = windows_over(job.axis[1], pixel.y),
             zs = windows_over(job.axis[2], pixel.z);
  const auto read = [&](i64 x, i64 y, i64 z) WARP_LAMBDA {
    const Site point{pixel.batch, pixel.channel, x, y, z};
    return Tap<Sum<T>, i64>{Sum<T>(number(*element_at<T>(job.pooled, point))), *element_at<i64>(job.indices, point)};
  };
  *element_at<Sum<T>>(job.image, pixel) =
      pixel_gradient<Sum<T>>(index_of(job, pixel.x, pixel.y, pixel.z), xs, ys, zs, read);
}

}  // namespace warp::WARP_TARGET
