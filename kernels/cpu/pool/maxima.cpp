// The maximum of each window. Lanes are channels where those are neighbours in memory. Otherwise they are the taps of
// one wide window, or the points of a row.
#include "boxes.h"

namespace warp::WARP_TARGET {
namespace {

// Out of line, like the other rare steps here, or it would be compiled again for every type.
WARP_OUT_OF_LINE Span window_at(const PoolAxis& axis, i64 point) { return window(axis, point); }

// The windows of a vector of points along x, which are the same in every row and channel.
template <class I>
struct Columns {
  I first, last;
  i64 point, width;
  i64 step;        // from each lane's taps to the next lane's, or 0 if the windows are uneven
  bool are_close;  // each tap of all the windows lies within a few vectors of pixels, and spans at least one
};

template <class I>
WARP_OUT_OF_LINE Columns<I> columns_at(const PoolAxis& axis, i64 point) {
  Columns<I> columns{{}, {}, point, 0, 0, false};
  for (int i = 0; i < Lane<I>::count; ++i) {
    const Span xs = window_at(axis, point + i);
    columns.first[i] = Element<I>(xs.first);
    columns.last[i] = Element<I>(xs.last);
    columns.width = at_least(columns.width, tap_count(axis, xs));
  }
  const Element<I> step = columns.first[1] - columns.first[0];
  bool even = true;
  for (int i = 1; i < Lane<I>::count; ++i)
    even &= columns.first[i] - columns.first[i - 1] == step && columns.last[i] - columns.last[i - 1] == step;
  columns.step = even ? step : 0;
  constexpr int count = Lane<I>::count;
  const i64 apart = at_most(columns.first[count - 1] - columns.first[0], columns.last[count - 1] - columns.last[0]);
  columns.are_close = axis.dilation == 1 && apart >= count - 1 && apart < count * count / 2;
  return columns;
}

template <class T, int VectorBytes = WARP_VECTOR_BYTES>
class Pooler {
  using Number = decltype(+Stored<T>{});
  using V = Vector<Number, VectorBytes / sizeof(Number)>;
  using I = Indices<V>;
  static constexpr int kLanes = Lane<V>::count;
  static constexpr int kBundle = 4;  // at most so many vectors of channels share one walk over a window

  // The type that networks train in is worth the time to compile more loops.
  static constexpr bool kHasAllLoops = same_type<T, float>, kHasNarrower = kHasAllLoops && VectorBytes > 16;

 public:
  explicit Pooler(const PoolJob& job) : job(job) {}

  void run(const Box& box) const {
    const i64 channels = length(box.channels);
    const PoolAxis& x = job.axis[0];
    const bool long_rows = length(box.along[0]) >= kLanes, neighbours = job.image.channel == 1;
    const bool wide_windows = x.dilation == 1 && (x.kernel ? x.kernel : x.size / at_least(x.points, 1LL)) >= kLanes;
    if (!lanes_hold_indices<V>(job)) return one_by_one(box);
    if constexpr (kHasAllLoops) {
      if (neighbours && channels > kLanes) return in_bundles(box);
      if (wide_windows && job.image.stride[0] == 1) return along_windows(box);
    }
    if (channels >= kLanes && (neighbours || !long_rows)) return across_channels<1>(box, job.image.channel);
    if constexpr (kHasNarrower) {
      if (!long_rows || (neighbours && channels >= 4)) return Pooler<T, 16>(job).run(box);
    }
    if (long_rows) return along_rows(box);
    if constexpr (kHasAllLoops) {
      if (wide_windows) return along_windows(box);
    }
    one_by_one(box);
  }

 private:
  const PoolJob job;  // a copy, which the compiler knows that no store changes

  struct Results {
    Stored<T>* pooled;
    i64* indices;  // null if they are not wanted
  };

  WARP_INLINE Results results_at(const Site& point) const {
    return {element_at<Stored<T>>(job.pooled, point),
            present(job.indices) ? element_at<i64>(job.indices, point) : nullptr};
  }

  WARP_OUT_OF_LINE void one_by_one(const Box& box) const {
    for_each_row(box, [&](Site point) {
      for (point.channel = box.channels.begin; point.channel < box.channels.end; ++point.channel)
        for (point.x = box.along[0].begin; point.x < box.along[0].end; ++point.x) pool_point<T>(job, point);
    });
  }

  // Bundles are as even as can be, since the last repeats channels to fill its vectors.
  void in_bundles(const Box& box) const {
    const i64 vectors = (length(box.channels) + kLanes - 1) / kLanes, bundles = (vectors + kBundle - 1) / kBundle;
    const i64 each = (vectors + bundles - 1) / bundles;
    if (each == 2) across_channels<2>(box, 1);
    else if (each == 3) across_channels<3>(box, 1);
    else across_channels<kBundle>(box, 1);
  }

  template <int Count>
  WARP_INLINE void across_channels(const Box& box, i64 lane_stride) const {
    const i64 dilation = job.axis[0].dilation, x_stride = job.image.stride[0], channels = length(box.channels);
    const i64 pooled_step = job.pooled.channel, index_step = job.indices.channel;
    for_each_row(box, [&](Site point) WARP_LAMBDA {
      const Span ys = window_at(job.axis[1], point.y), zs = window_at(job.axis[2], point.z);
      for (; point.x < box.along[0].end; ++point.x) {
        const Span xs = window_at(job.axis[0], point.x);
        const i64 width = tap_count(job.axis[0], xs);
        const Stored<T>* pixels = channel_at<Stored<T>>(job.image, point);
        const Results results = results_at(point);
        for (i64 start = 0; start < channels; start += Count * kLanes) {
          // Only a bundle's last vector can overlap the others, unless the whole bundle steps back.
          const i64 last = at_most(start + (Count - 1) * kLanes, channels - kLanes);
          const i64 first = at_least<i64>(last - (Count - 1) * kLanes, 0);
          const auto channel = [&](int j) WARP_LAMBDA { return j < Count - 1 ? first + j * kLanes : last; };
          Tap<V, I> best[Count];
          window_maxima<T>(job, splat<I>(xs.first), width, ys, zs, best, [&](int j, i64 row, i64 k) WARP_LAMBDA {
            const i64 x = xs.first + k * dilation;
            return Tap<V, I>{load_lanes<V>(pixels + row + x * x_stride + channel(j) * lane_stride, lane_stride),
                             splat<I>(x)};
          });
          WARP_UNROLL
          for (int j = 0; j < Count; ++j) write(results, channel(j), pooled_step, index_step, best[j]);
        }
      }
    });
  }

  WARP_OUT_OF_LINE void along_windows(const Box& box) const {
    for_each_channel(box, [&](const Box& channel) {
      for_each_row(channel, [&](Site point) {
        const Span ys = window_at(job.axis[1], point.y), zs = window_at(job.axis[2], point.z);
        for (; point.x < box.along[0].end; ++point.x) pool_window(point, window_at(job.axis[0], point.x), ys, zs);
      });
    });
  }

  // Each lane finds the maximum of some of the window's columns. The last vector of a row overlaps the one before.
  WARP_INLINE void pool_window(const Site& point, Span xs, Span ys, Span zs) const {
    const i64 width = tap_count(job.axis[0], xs), x_stride = job.image.stride[0];
    if (width < kLanes) return pool_point<T>(job, point);  // where padding has cut the window short
    const Stored<T>* pixels = channel_at<Stored<T>>(job.image, point);
    const auto lanes = window_maximum<T>(job, (width + kLanes - 1) / kLanes, ys, zs, [&](i64 row, i64 k) WARP_LAMBDA {
      const i64 x = xs.first + at_most(k * kLanes, width - kLanes);
      return Tap<V, I>{load_lanes<V>(pixels + row + x * x_stride, x_stride), lane_numbers<I>() + Element<I>(x)};
    });
    const Tap<V, I> best = best_lane<kLanes / 2>(lanes);
    *element_at<Stored<T>>(job.pooled, point) = best.element[0];
    if (present(job.indices)) *element_at<i64>(job.indices, point) = best.index[0];
  }

  // Lanes `Apart` from each other meet in pairs, in the order of their indices, until the winner is in all of them.
  template <int Apart>
  static WARP_INLINE Tap<V, I> best_lane(Tap<V, I> own) {
    const auto partner = [](int lane) { return lane ^ Apart; };
    const Tap<V, I> other{shuffle(own.element, own.element, partner), shuffle(own.index, own.index, partner)};
    const I wins =
        other.index > own.index ? beats<T>(other.element, own.element) : ~beats<T>(own.element, other.element);
    const Tap<V, I> best{wins ? other.element : own.element, wins ? other.index : own.index};
    if constexpr (Apart == 1) return best;
    else return best_lane<Apart / 2>(best);
  }

  void along_rows(const Box& box) const {
    const Range xs = box.along[0];
    Columns<I> strip[kStrip / kLanes];
    for (i64 start = xs.begin; start < xs.end; start += kStrip) {
      int count = 0;
      for_each_group({start, at_most(start + kStrip, xs.end)}, kLanes,
                     [&](i64 x) { strip[count++] = columns_at<I>(job.axis[0], x); });
      for_each_channel(box, [&](const Box& channel) {
        for_each_row(channel, [&](const Site& row) { pool_row(row, strip, count); });
      });
    }
  }

  WARP_OUT_OF_LINE void pool_row(Site point, const Columns<I>* strip, int count) const {
    const Span ys = window_at(job.axis[1], point.y), zs = window_at(job.axis[2], point.z);
    const Stored<T>* pixels = channel_at<Stored<T>>(job.image, point);
    const i64 dilation = job.axis[0].dilation, x_stride = job.image.stride[0];
    const Results results = results_at(point);
    for (const Columns<I>* columns = strip; columns < strip + count; ++columns) {
      const i64 step = columns->step * x_stride;
      Tap<V, I> best[1];
      window_maxima<T>(job, columns->first, columns->width, ys, zs, best, [&](int, i64 row, i64 k) WARP_LAMBDA {
        const I x = at_most(columns->first + Element<I>(k * dilation), columns->last);
        const Stored<T>* first = pixels + row + x[0] * x_stride;
        if (step == 1) return Tap<V, I>{load_lanes<V>(first, 1), x};
        if (step == 2) return Tap<V, I>{load_every_other<V>(first), x};
        if constexpr (kHasAllLoops && kLanes >= 8) {
          if (x_stride == 1 && columns->are_close) return Tap<V, I>{load_rising<V>(pixels + row, x), x};
        }
        V elements{};
        WARP_UNROLL
        for (int i = 0; i < kLanes; ++i) elements[i] = pixels[row + x[i] * x_stride];
        return Tap<V, I>{elements, x};
      });
      write(results, columns->point - point.x, job.pooled.stride[0], job.indices.stride[0], best[0]);
    }
  }

  // Writes a vector of results that begins `skip` strides on.
  static WARP_INLINE void write(Results to, i64 skip, i64 pooled_stride, i64 index_stride, const Tap<V, I>& best) {
    store_lanes(to.pooled + skip * pooled_stride, pooled_stride, best.element);
    if (!to.indices) return;
    if constexpr (sizeof(Element<I>) == 4) {
      if (index_stride == 1) return store_widened(to.indices + skip, best.index);
    }
    store_lanes(to.indices + skip * index_stride, index_stride, best.index);
  }
};

}  // namespace

void pool(const PoolJob& job, const Share& share) {
  const Type type = job.image.type == Type::boolean ? Type::u8 : job.image.type;
  with_type(type, [&]<class T>(Tag<T>) {
    if constexpr (!same_type<T, Boolean>) Pooler<T>(job).run(Box(job, share, &PoolAxis::points));
  });
}

}  // namespace warp::WARP_TARGET
