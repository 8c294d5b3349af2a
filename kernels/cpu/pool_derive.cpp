// Pooling's derivatives, which move values along saved indices.
#include "pool_boxes.h"

namespace warp::WARP_TARGET {
namespace {

// Sites that follow each other across channels, or else along x.
struct Run {
  Site start;
  i64 count;
  bool across_channels;

  i64 stride(const Array& array) const { return across_channels ? array.channel : array.stride[0]; }
};

// Visits a box in parts that suit the image's layout: all at once if its channels are neighbours, else one at a time.
template <class Visit>
WARP_INLINE void for_each_part(const PoolJob& job, const Box& box, Visit visit) {
  if (job.image.channel == 1 && length(box.channels) > 4) visit(box);
  else for_each_channel(box, visit);
}

template <class Visit>
WARP_INLINE void for_each_run(const Box& part, Visit visit) {
  for_each_row(part, [&](Site site) {
    if (length(part.channels) == 1) return visit(Run{site, length(part.along[0]), false});
    for (; site.x < part.along[0].end; ++site.x) visit(Run{site, length(part.channels), true});
  });
}

// Calls `visit(element of pooled, its channel of the image, its index)` for each point.
template <class T, class Pixel, class Visit>
WARP_INLINE void for_each_index(const PoolJob& job, const Box& part, Visit visit) {
  for_each_run(part, [&](const Run& run) {
    T* pooled = element_at<T>(job.pooled, run.start);
    Pixel* channel = channel_at<Pixel>(job.image, run.start);
    const i64* indices = element_at<i64>(job.indices, run.start);
    const i64 pooled_stride = run.stride(job.pooled), indices_stride = run.stride(job.indices);
    const i64 channel_stride = run.across_channels ? job.image.channel : 0;
    for (i64 i = 0; i < run.count; ++i) visit(pooled[i * pooled_stride], channel + i * channel_stride, indices[i * indices_stride]);
  });
}

template <class Bits>
void gather(const PoolJob job, const Box& points) {
  for_each_part(job, points, [&](const Box& part) {
    for_each_index<Bits, Bits>(job, part, [&](Bits& out, const Bits* channel, i64 index) {
      out = check_index(job, index) ? channel[offset_of_index(job, index)] : 0;
    });
  });
}

template <class Real>
void clear(const PoolJob& job, const Box& part) {
  for_each_run(part, [&](const Run& run) {
    Real* pixels = element_at<Real>(job.image, run.start);
    const i64 stride = run.stride(job.image);
    if (stride == 1) __builtin_memset(pixels, 0, run.count * sizeof(Real));
    else
      for (i64 i = 0; i < run.count; ++i) pixels[i * stride] = 0;
  });
}

// Visits every window that reaches into the slab, and adds only what lands there. Clearing a part at a time leaves it
// in the cache.
template <class T>
void add_along_indices(const PoolJob job, const Box& pixels) {
  const int a = pixels.slab_axis;
  const Range slab = pixels.along[a];
  const i64 slice = pixel_count(job) / job.axis[a].size, first = slab.begin * slice, count = length(slab) * slice;
  for_each_part(job, pixels, [&](Box part) {
    clear<Sum<T>>(job, part);
    for (int b = 0; b < kMaxDims; ++b) part.along[b] = {0, job.axis[b].points};
    part.along[a] = {windows_over(job.axis[a], slab.begin).first, windows_over(job.axis[a], slab.end - 1).last + 1};
    for_each_index<T, Sum<T>>(job, part, [&](T cotangent, Sum<T>* channel, i64 index) {
      if (u64(index) - u64(first) < u64(count)) channel[offset_of_index(job, index)] += number(cotangent);
      else check_index(job, index);
    });
  });
}

// Each pixel asks the windows over it, for a vector of channels at once, and is written once.
template <class Real>
void collect_across_channels(const PoolJob job, const Box& pixels) {
  using V = Vector<Real>;
  using Wide = Vector<u64>;
  const u64 last_index = pixel_count(job) - 1;
  Wide outside{};  // has a top bit set once an index is negative or past the last
  for_each_row(pixels, [&](Site pixel) {
    const Span ys = windows_over(job.axis[1], pixel.y), zs = windows_over(job.axis[2], pixel.z);
    for (; pixel.x < pixels.along[0].end; ++pixel.x) {
      const Span xs = windows_over(job.axis[0], pixel.x);
      for_each_vector<V>(pixels.channels, [&](i64 channel) WARP_LAMBDA {
        const auto read = [&](i64 x, i64 y, i64 z) WARP_LAMBDA {
          const Site point{pixel.batch, channel, x, y, z};
          const i64* indices = element_at<i64>(job.indices, point);
          WARP_UNROLL
          for (int i = 0; i < Lane<V>::count; i += Lane<Wide>::count) outside |= load<Wide>(indices + i) | (last_index - load<Wide>(indices + i));
          return Tap<V, Indices<V>>{load_lanes<V>(element_at<Real>(job.pooled, point), job.pooled.channel), load_lanes<Indices<V>>(indices, 1)};
        };
        pixel.channel = channel;
        store(element_at<Real>(job.image, pixel), pixel_gradient<V>(index_of(job, pixel.x, pixel.y, pixel.z), xs, ys, zs, read));
      });
    }
  });
  for (int i = 0; i < Lane<Wide>::count; ++i)
    if (outside[i] >> 63) check_index(job, -1);
}

template <class Real>
void scatter(const PoolJob& job, const Box& pixels) {
  constexpr int lanes = Lane<Vector<Real>>::count;
  double reach = 1;  // how many pixels ask each window: with many, following its one index is less work
  for (const PoolAxis& axis : job.axis)
    reach *= axis.kernel ? double((axis.kernel - 1) * axis.dilation + 1) : double(axis.size) / double(at_least(axis.points, 1LL));
  const bool has_lanes = job.image.channel == 1 && job.indices.channel == 1 && length(pixels.channels) >= lanes;
  if (has_lanes && reach <= 2 * lanes && lanes_hold_indices<Vector<Real>>(job)) collect_across_channels<Real>(job, pixels);
  else add_along_indices<Real>(job, pixels);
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
