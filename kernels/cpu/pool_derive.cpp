// Pooling's derivatives, which move values along saved indices.
#include "pool_boxes.h"

namespace warp::WARP_TARGET {
namespace {

// Visits a box in parts that suit the image's layout: all at once if its channels are neighbours, else one at a time.
template <class Visit>
WARP_INLINE void for_each_part(const PoolJob& job, const Box& box, Visit visit) {
  if (job.image.channel == 1 && length(box.channels) > 4) visit(box);
  else for_each_channel(box, visit);
}

template <class T>
struct Cursor {
  T* at;
  i64 step;
};

// Out of line, so that the loop has the registers to itself.
template <class T, class Pixel, class Visit>
WARP_OUT_OF_LINE void walk(i64 count, Cursor<T> pooled, Cursor<Pixel> channel, Cursor<i64> index, Visit visit) {
  for (; count > 0; --count, pooled.at += pooled.step, channel.at += channel.step, index.at += index.step) visit(*pooled.at, channel.at, *index.at);
}

// Calls `visit(element of pooled, its channel of the image, its index)` for each point of a part.
template <class T, class Pixel, class Visit>
WARP_INLINE void for_each_index(const PoolJob& job, const Box& part, Visit visit) {
  const bool across = length(part.channels) > 1;
  const auto step = [&](const Array& array) { return across ? array.channel : array.stride[0]; };
  for_each_row(part, [&](Site point) WARP_LAMBDA {
    do walk<T, Pixel>(length(across ? part.channels : part.along[0]), {element_at<T>(job.pooled, point), step(job.pooled)},
                      {channel_at<Pixel>(job.image, point), across}, {element_at<i64>(job.indices, point), step(job.indices)}, visit);
    while (across && ++point.x < part.along[0].end);
  });
}

// The element at an index, if it is among these: the slow way, for any strides and any index.
template <class T>
__attribute__((noinline, cold)) T* find(const PoolJob& job, T* channel, i64 index, Range among) {
  return check_index(job, index) && among.begin <= index && index < among.end ? channel + offset_of_index(job, index) : nullptr;
}

template <class Bits>
void gather(const PoolJob& job, const Box& points) {
  const i64 step = job.pixel_stride, count = pixel_count(job), direct = step ? count : 0;
  for_each_part(job, points, [&](const Box& part) WARP_LAMBDA {
    for_each_index<Bits, Bits>(job, part, [=, &job](Bits& out, const Bits* channel, i64 index) WARP_LAMBDA {
      if (u64(index) < u64(direct)) out = channel[index * step];
      else if (const Bits* element = find(job, channel, index, {0, count})) out = *element;
      else out = 0;
    });
  });
}

// The points whose windows reach into a slab of pixels.
Box points_over(const PoolJob& job, Box box) {
  const int a = box.slab_axis;
  const Range slab = box.along[a];
  for (int b = 0; b < kMaxDims; ++b) box.along[b] = {0, job.axis[b].points};
  box.along[a] = {windows_over(job.axis[a], slab.begin).first, windows_over(job.axis[a], slab.end - 1).last + 1};
  return box;
}

template <class Real>
void clear(const PoolJob& job, const Box& part, Range indices) {
  const i64 channels = length(part.channels), step = job.pixel_stride;
  for (i64 batch = part.batches.begin; batch < part.batches.end; ++batch) {
    Real* pixels = channel_at<Real>(job.image, {batch, part.channels.begin, 0, 0, 0});
    if (step == channels) __builtin_memset(pixels + indices.begin * step, 0, length(indices) * step * sizeof(Real));
    else
      for (i64 index = indices.begin; index < indices.end; ++index)
        for (i64 c = 0; c < channels; ++c) pixels[offset_of_index(job, index) + c] = 0;
  }
}

// Follows each index that may land in the slab, and adds those that do. A part is still in the cache from its clearing.
template <class T>
void add_along_indices(const PoolJob& job, const Box& pixels) {
  const Range slab = pixels.along[pixels.slab_axis];
  const i64 slice = pixel_count(job) / job.axis[pixels.slab_axis].size, step = job.pixel_stride;
  const Range own{slab.begin * slice, slab.end * slice};
  const u64 direct = step ? length(own) : 0;
  for_each_part(job, points_over(job, pixels), [&](const Box& part) WARP_LAMBDA {
    clear<Sum<T>>(job, part, own);
    for_each_index<T, Sum<T>>(job, part, [=, &job](T cotangent, Sum<T>* channel, i64 index) WARP_LAMBDA {
      if (u64(index) - own.begin < direct) channel[index * step] += number(cotangent);
      else if (Sum<T>* sum = find(job, channel, index, own)) *sum += number(cotangent);
    });
  });
}

// For indices whose channels are neighbours, and fill a vector.
void check_indices(const PoolJob& job, const Box& points) {
  using V = Vector<u64>;
  const u64 last = pixel_count(job) - 1;
  V outside{};  // gains a top bit from an index below 0 or past the last
  for_each_row(points, [&](Site point) WARP_LAMBDA {
    for (point.channel = 0; point.x < points.along[0].end; ++point.x) {
      const i64* indices = element_at<i64>(job.indices, point);
      for_each_group(points.channels, Lane<V>::count, [&](i64 c) WARP_LAMBDA { outside |= load<V>(indices + c) | (last - load<V>(indices + c)); });
    }
  });
  for (int i = 0; i < Lane<V>::count; ++i)
    if (outside[i] >> 63) check_index(job, -1);
}

// Each pixel asks the windows over it, for `Count` vectors of channels at once, and is written once.
template <class Real, int Count>
void collect_across_channels(const PoolJob job, const Box& pixels) {
  using V = Vector<Real>;
  constexpr int lanes = Lane<V>::count;
  if (present(job.fault)) check_indices(job, points_over(job, pixels));
  Span columns[kStrip];
  for (Box strip = pixels; length(strip.along[0]) > 0; strip.along[0].begin += kStrip) {
    const i64 start = strip.along[0].begin, end = at_most(start + kStrip, strip.along[0].end);
    for (i64 x = start; x < end; ++x) columns[x - start] = windows_over(job.axis[0], x);
    for_each_row(strip, [&](Site pixel) WARP_LAMBDA {
      const Span ys = windows_over(job.axis[1], pixel.y), zs = windows_over(job.axis[2], pixel.z);
      for (; pixel.x < end; ++pixel.x)
        for_each_group(pixels.channels, Count * lanes, [&](i64 channel) WARP_LAMBDA {
          pixel.channel = channel;
          const auto read = [&](int j, i64 x, i64 y, i64 z) WARP_LAMBDA {
            const Site point{pixel.batch, channel, x, y, z};
            const Real* cotangent = element_at<Real>(job.pooled, point);
            // The cotangent of a plain sum is one number for all.
            const V elements = job.pooled.channel ? load<V>(cotangent + j * lanes) : splat<V>(*cotangent);
            return Tap<V, Indices<V>>{elements, load_indices<V>(element_at<i64>(job.indices, point) + j * lanes)};
          };
          V sums[Count] = {};
          add_pixel_gradients(index_of(job, pixel.x, pixel.y, pixel.z), columns[pixel.x - start], ys, zs, sums, read);
          WARP_UNROLL
          for (int j = 0; j < Count; ++j) store(element_at<Real>(job.image, pixel) + j * lanes, sums[j]);
        });
    });
  }
}

template <class Real>
void scatter(const PoolJob& job, const Box& pixels) {
  constexpr int lanes = Lane<Vector<Real>>::count;
  // Following a window's one index is less work if many pixels would ask it, or for only a few vectors of channels.
  double reach = 1;
  for (const PoolAxis& axis : job.axis)
    reach *= axis.kernel ? double((axis.kernel - 1) * axis.dilation + 1) : double(axis.size) / double(at_least(axis.points, 1LL));
  const bool neighbours = job.image.channel == 1 && job.indices.channel == 1 && (job.pooled.channel == 1 || job.pooled.channel == 0);
  const i64 vectors = length(pixels.channels) / lanes;
  if (!neighbours || vectors < 4 || reach > 2 * lanes || !lanes_hold_indices<Vector<Real>>(job)) add_along_indices<Real>(job, pixels);
  else if (vectors % 8 == 0) collect_across_channels<Real, 8>(job, pixels);
  else collect_across_channels<Real, 4>(job, pixels);
}

}  // namespace

void pool_gather(const PoolJob& job, const Share& share) {
  const Box points(job, share, &PoolAxis::points);
  switch (size_of(job.image.type)) {
    case 1: return gather<unsigned char>(job, points);
    case 2: return gather<unsigned short>(job, points);
    case 4: return gather<unsigned>(job, points);
    default: return gather<u64>(job, points);
  }
}

// Both ways add in the order of the windows, so layouts, instruction sets and threads all give the same bits.
void pool_scatter(const PoolJob& job, const Share& share) {
  const Box pixels(job, share, &PoolAxis::size);
  switch (job.pooled.type) {
    case Type::f16: return add_along_indices<Half>(job, pixels);
    case Type::bf16: return add_along_indices<BFloat>(job, pixels);
    case Type::f32: return scatter<float>(job, pixels);
    default: return scatter<double>(job, pixels);
  }
}

}  // namespace warp::WARP_TARGET
