// The rules of max pooling, for any lane type. Fixed and adaptive windows differ only in the first two functions.
#pragma once

#include "elements.h"
#include "pool_job.h"

namespace warp::WARP_TARGET {

// Both ends are included.
struct Span { i64 first, last; };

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

WARP_INLINE i64 index_of(const PoolJob& job, i64 x, i64 y, i64 z) { return (z * job.axis[1].size + y) * job.axis[0].size + x; }
WARP_INLINE i64 pixel_count(const PoolJob& job) { return index_of(job, 0, 0, job.axis[2].size); }

// In elements, from the first pixel of a channel.
WARP_INLINE i64 offset_of_index(const PoolJob& job, i64 index) {
  if (job.pixel_stride) return index * job.pixel_stride;
  const i64 row = index / job.axis[0].size;
  return index % job.axis[0].size * job.image.stride[0] + row % job.axis[1].size * job.image.stride[1] +
         row / job.axis[1].size * job.image.stride[2];
}

// Elements are compared and copied as they are stored, never through another type, so no bit is lost.
template <class T> struct Storage { using type = T; };
template <> struct Storage<Boolean> { using type = unsigned char; };
template <> struct Storage<Half> { using type = unsigned short; };
template <> struct Storage<BFloat> { using type = unsigned short; };
template <class T>
using Stored = typename Storage<T>::type;

// Whether a later element of type T takes the place of the best so far: the first maximum wins, or the last NaN.
template <class T, class V>
WARP_INLINE auto beats(V later, V best) {
  if constexpr (same_type<T, Half> || same_type<T, BFloat>) {
    // A float is a sign and a magnitude, and its magnitudes are ordered like integers, with NaNs above infinity.
    constexpr int sign = 0x8000, infinity = same_type<T, Half> ? 0x7c00 : 0x7f80;
    const auto rank = [](V bits) WARP_LAMBDA { return bits >= sign ? sign - bits : bits; };
    return ((later & (sign - 1)) > infinity) | ((rank(later) > rank(best)) & ((best & (sign - 1)) <= infinity));
  } else {
    return (later > best) | (later != later);
  }
}

template <class V, class I>
struct Tap {
  V element;
  I index;
};

// The maximum of a window that is `width` taps wide. `read(row, k)` gives tap k of the row that lies `row` elements
// into the channel, with its x for an index. Reading a tap twice in a row changes nothing, so lanes with narrower
// windows repeat their last.
template <class T, class Read>
WARP_INLINE auto window_maximum(const PoolJob& job, i64 width, Span ys, Span zs, Read read) {
  const i64 y_stride = job.image.stride[1], z_stride = job.image.stride[2];
  auto best = read(ys.first * y_stride + zs.first * z_stride, 0);
  using Index = Element<decltype(best.index)>;
  best.index += Index(index_of(job, 0, ys.first, zs.first));
  for (i64 z = zs.first; z <= zs.last; z += job.axis[2].dilation)
    for (i64 y = ys.first; y <= ys.last; y += job.axis[1].dilation)
      for (i64 k = 0; k < width; ++k) {
        const auto tap = read(y * y_stride + z * z_stride, k);
        const auto wins = beats<T>(tap.element, best.element);
        best.element = wins ? tap.element : best.element;
        best.index = wins ? tap.index + Index(index_of(job, 0, y, z)) : best.index;
      }
  return best;
}

WARP_INLINE i64 tap_count(const PoolAxis& axis, Span taps) {
  return axis.dilation == 1 ? taps.last - taps.first + 1 : (taps.last - taps.first) / axis.dilation + 1;
}

// The gradient of the pixel at `index`: the sum over the windows that chose it, in their order. It needs no atomics.
// `read(x, y, z)` gives a point's cotangent and saved index.
template <class V, class Read>
WARP_INLINE V pixel_gradient(i64 index, Span xs, Span ys, Span zs, Read read) {
  V sum{};
  for (i64 z = zs.first; z <= zs.last; ++z)
    for (i64 y = ys.first; y <= ys.last; ++y)
      for (i64 x = xs.first; x <= xs.last; ++x) {
        const auto chosen = read(x, y, z);
        sum += chosen.index == Element<decltype(chosen.index)>(index) ? chosen.element : V{};
      }
  return sum;
}

}  // namespace warp::WARP_TARGET
