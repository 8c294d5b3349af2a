// The rules of max pooling, for any lane type. Fixed and adaptive windows differ only in the first two functions.
#pragma once

#include "elements.h"
#include "pool_job.h"

namespace warp::WARP_TARGET {

// Both ends are included.
struct Span {
  i64 first, last;
};

// Which of `to` equal parts of a length overlap part `i` of `from`.
WARP_INLINE Span overlapping(i64 i, i64 from, i64 to) { return {i * to / from, ((i + 1) * to + from - 1) / from - 1}; }

// The real pixels of a point's window, which are `dilation` apart.
WARP_INLINE Span window(const PoolAxis& axis, i64 point) {
  if (axis.kernel == 0) return overlapping(point, axis.points, axis.size);
  const i64 step = axis.dilation;
  i64 first = point * axis.stride - axis.before, last = first + (axis.kernel - 1) * step;
  if (first < 0) first += (step - 1 - first) / step * step;
  if (last >= axis.size) last -= (last - axis.size + step) / step * step;
  return {first, last};
}

// The points whose windows reach across a pixel. There may be none.
WARP_INLINE Span windows_over(const PoolAxis& axis, i64 pixel) {
  if (axis.kernel == 0) return overlapping(pixel, axis.size, axis.points);
  const i64 padded = pixel + axis.before, reach = (axis.kernel - 1) * axis.dilation;
  return {padded <= reach ? 0 : (padded - reach - 1) / axis.stride + 1, at_most(padded / axis.stride, axis.points - 1)};
}

WARP_INLINE i64 index_of(const PoolJob& job, i64 x, i64 y, i64 z) {
  return (z * job.axis[1].size + y) * job.axis[0].size + x;
}
WARP_INLINE i64 pixel_count(const PoolJob& job) { return index_of(job, 0, 0, job.axis[2].size); }

// In elements, from the first pixel of a channel.
WARP_INLINE i64 offset_of_index(const PoolJob& job, i64 index) {
  if (job.pixel_stride) return index * job.pixel_stride;
  const i64 row = index / job.axis[0].size;
  return index % job.axis[0].size * job.image.stride[0] + row % job.axis[1].size * job.image.stride[1] +
         row / job.axis[1].size * job.image.stride[2];
}

// Elements are compared and copied as they are stored, never through another type, so no bit is lost.
template <class T>
struct Storage {
  using type = T;
};
template <>
struct Storage<Boolean> {
  using type = unsigned char;
};
template <>
struct Storage<Half> {
  using type = unsigned short;
};
template <>
struct Storage<BFloat> {
  using type = unsigned short;
};
template <class T>
using Stored = typename Storage<T>::type;

// A 16-bit float is a sign and a magnitude. Magnitudes are ordered like integers, with NaNs above infinity.
constexpr int kShortSign = 0x8000;
template <class T>
constexpr int kShortInfinity = same_type<T, Half>     ? 0x7c00
                               : same_type<T, BFloat> ? 0x7f80
                                                      : 0;

// Whether a later element of type T takes the place of the best so far: the first maximum wins, or the last NaN.
template <class T, class V>
WARP_INLINE auto beats(V later, V best) {
  if constexpr (kShortInfinity<T> != 0) {
    const auto rank = [](V bits) WARP_LAMBDA { return bits >= kShortSign ? kShortSign - bits : bits; };
    const auto is_nan = [](V bits) WARP_LAMBDA { return (bits & (kShortSign - 1)) > kShortInfinity<T>; };
    const auto higher = rank(later) > rank(best), later_nan = is_nan(later), best_nan = is_nan(best);
    return later_nan | (higher & !best_nan);
  } else {
    return (later > best) | (later != later);
  }
}

template <class T>
WARP_INLINE Stored<T> lowest() {
  using S = Stored<T>;
  if constexpr (kShortInfinity<T> != 0) return S(kShortSign | kShortInfinity<T>);
  else if constexpr (same_type<T, float> || same_type<T, double>) return S(bit_cast<float>(0xff800000u));
  else return S(-1) < S(1) ? S(u64(1) << (8 * sizeof(S) - 1)) : S(0);
}

template <class V, class I>
struct Tap {
  V element;
  I index;
};

// The maxima of `Count` windows at once, whose comparisons then need not wait for each other. Each is `width` taps wide
// from `first_x` on. `read(j, row, k)` gives tap k of window j in the row at that offset, with its x for an index.
// Reading a tap twice running changes nothing, so lanes with narrower windows repeat their last.
template <class T, class V, class I, int Count, class Read>
WARP_INLINE void window_maxima(const PoolJob& job, I first_x, i64 width, Span ys, Span zs, Tap<V, I> (&best)[Count],
                               Read read) {
  WARP_UNROLL
  for (int j = 0; j < Count; ++j)
    best[j] = {splat<V>(lowest<T>()), first_x + Element<I>(index_of(job, 0, ys.first, zs.first))};
  for (i64 z = zs.first; z <= zs.last; z += job.axis[2].dilation)
    for (i64 y = ys.first; y <= ys.last; y += job.axis[1].dilation)
      for (i64 k = 0; k < width; ++k) {
        WARP_UNROLL
        for (int j = 0; j < Count; ++j) {
          const Tap<V, I> tap = read(j, y * job.image.stride[1] + z * job.image.stride[2], k);
          const auto wins = beats<T>(tap.element, best[j].element);
          best[j].element = wins ? tap.element : best[j].element;
          best[j].index = wins ? tap.index + Element<I>(index_of(job, 0, y, z)) : best[j].index;
        }
      }
}

// The same for one window, with `read(row, k)`.
template <class T, class Read>
WARP_INLINE auto window_maximum(const PoolJob& job, i64 width, Span ys, Span zs, Read read) {
  const auto first = read(ys.first * job.image.stride[1] + zs.first * job.image.stride[2], 0);
  decltype(read(0, 0)) best[1];
  window_maxima<T>(job, first.index, width, ys, zs, best,
                   [&](int, i64 row, i64 k) WARP_LAMBDA { return read(row, k); });
  return best[0];
}

WARP_INLINE i64 tap_count(const PoolAxis& axis, Span taps) {
  return axis.dilation == 1 ? taps.last - taps.first + 1 : (taps.last - taps.first) / axis.dilation + 1;
}

// Adds up the gradient of the pixel at `index`, in `Count` channels at once: a sum over the windows that chose it, in
// their order, which needs no atomics. `read(j, x, y, z)` gives a point's cotangent and saved index in channel j.
template <class V, int Count, class Read>
WARP_INLINE void add_pixel_gradients(i64 index, Span xs, Span ys, Span zs, V (&sums)[Count], Read read) {
  for (i64 z = zs.first; z <= zs.last; ++z)
    for (i64 y = ys.first; y <= ys.last; ++y)
      for (i64 x = xs.first; x <= xs.last; ++x) {
        WARP_UNROLL
        for (int j = 0; j < Count; ++j) {
          const auto chosen = read(j, x, y, z);
          sums[j] += chosen.index == Element<decltype(chosen.index)>(index) ? chosen.element : V{};
        }
      }
}

// The same for one channel, with `read(x, y, z)`.
template <class V, class Read>
WARP_INLINE V pixel_gradient(i64 index, Span xs, Span ys, Span zs, Read read) {
  V sum[1] = {};
  add_pixel_gradients(index, xs, ys, zs, sum, [&](int, i64 x, i64 y, i64 z) WARP_LAMBDA { return read(x, y, z); });
  return sum[0];
}

}  // namespace warp::WARP_TARGET
