#include "packed.h"

namespace warp::WARP_TARGET {
namespace {

constexpr i64 kLargestCopy = 1 << 21;  // floats

// With fewer points than that, a copy costs more than it saves. A scatter saves more than a read, and most with many
// taps.
double pixels_per_point(const Job& job, PackedImage::Use use) {
  if (job.channels >= kManyChannels) return 4;
  if (use == PackedImage::Use::read || job.mode == Mode::nearest) return 1.4;
  return job.mode == Mode::linear && job.ndim == 2 ? 2 : 4;
}

bool has_dense_planes(const Job& job) {
  i64 stride = 1;
  for (int a = 0; a < job.ndim; stride *= job.axis[a++].extent)
    if (job.axis[a].extent > 1 && job.image.stride[a] != stride) return false;
  return true;
}

// Some pixels in both layouts. A packed quad may reach into the pixel after it, or past the last.
struct Layouts {
  float *planes, *packed;
  i64 plane_step, width, channels;

  float& in_planes(i64 pixel, i64 channel) const { return planes[channel * plane_step + pixel]; }
  float& in_packed(i64 pixel, i64 channel) const { return packed[pixel * width + channel]; }
};

// Visits each group of four channels, of which the last overlaps the one before. Of fewer there is one group.
template <class Visit>
WARP_INLINE void for_each_quad(i64 channels, Visit visit) {
  for_each_group({0, at_least<i64>(channels, 4)}, 4, visit);
}

// Both take a few planes at a time, as their rows often compete for one place in the cache.
void pack_block(const Layouts at, Range pixels) {
  if (length(pixels) < kLanes) {
    for (i64 i = pixels.begin; i < pixels.end; ++i)
      for (i64 c = 0; c < at.channels; ++c) at.in_packed(i, c) = at.in_planes(i, c);
  } else if (at.channels >= kLanes) {
    for_each_group({0, at.channels}, kLanes, [&](i64 c) WARP_LAMBDA {
      for_each_group(pixels, 4, [&](i64 i) WARP_LAMBDA {
        Floats pixel[4];
        read_columns(&at.in_planes(i, c), at.plane_step, pixel);
        WARP_UNROLL
        for (int k = 0; k < 4; ++k) store(&at.in_packed(i + k, c), pixel[k]);
      });
    });
  } else {
    for_each_quad(at.channels, [&](i64 c) WARP_LAMBDA {
      for_each_group(pixels, kLanes, [&](i64 i) WARP_LAMBDA {
        Floats rows[4];
        WARP_UNROLL
        for (int k = 0; k < 4; ++k) rows[k] = load<Floats>(&at.in_planes(i, at_most(c + k, at.channels - 1)));
        transpose_quads(rows);
        store_quads(&at.in_packed(i, c), at.width, rows);
      });
    });
  }
}

void unpack_block(const Layouts at, Range pixels) {
  if (length(pixels) < kLanes) {
    for (i64 i = pixels.begin; i < pixels.end; ++i)
      for (i64 c = 0; c < at.channels; ++c) at.in_planes(i, c) = at.in_packed(i, c);
    return;
  }
  for_each_quad(at.channels, [&](i64 c) WARP_LAMBDA {
    for_each_group(pixels, kLanes, [&](i64 i) WARP_LAMBDA {
      Floats plane[4];
      read_columns(&at.in_packed(i, c), at.width, plane);
      WARP_UNROLL
      for (int k = 0; k < 4; ++k)
        if (k < 2 || k < at.channels) store(&at.in_planes(i, c + k), plane[k]);
    });
  });
}

void by_blocks(void (*move)(Layouts, Range), const Layouts& at, Range pixels) {
  for (i64 i = pixels.begin; i < pixels.end; i += kBlock) move(at, {i, at_most(i + kBlock, pixels.end)});
}

}  // namespace

bool suits_packing(const Job& job, const Array& points, Range blocks, PackedImage::Use use) {
  if (job.image.type != Type::f32 || points.type != Type::f32 || job.walk[0] != 0) return false;
  if (job.channels < 2 || job.channels > kMostChannels) return false;
  if (job.image.channel == 1) return true;
  if (!has_dense_planes(job) || pixel_count(job) > kLargestCopy / job.channels) return false;
  const i64 in_share = length(blocks) * (job.points[0] / blocks_per_row(job));
  const i64 in_image = job.image.batch ? job.points[0] * job.points[1] * job.points[2] : in_share;
  return at_most(in_share, in_image) * pixels_per_point(job, use) >= pixel_count(job);
}

PackedImage::PackedImage(const Job& given, Range slab, Use use)
    : job(given), width(use == Use::add ? (given.channels + 3) / 4 * 4 : given.channels), image(given.image), use(use) {
  if (!is_copy()) return;
  const i64 slices = job.axis[job.ndim - 1].extent, slice = pixel_count(job) / slices;
  owned = {slab.begin * slice, at_most(slab.end, slices) * slice};
  job.image.channel = 1;
  for (i64& stride : job.image.stride) stride *= width;
}

float* PackedImage::pixels(i64 batch) {
  float* const wanted = in_array(batch);
  if (!is_copy()) return wanted;
  if (wanted == held) return copy.data();
  if (!held) copy = Scratch<>(pixel_count(job) * width);
  put_back();
  held = wanted;
  if (use == Use::add) __builtin_memset(copy.data() + owned.begin * width, 0, length(owned) * width * sizeof(float));
  if (use == Use::read || added_to == held)
    by_blocks(pack_block, {held, copy.data(), image.channel, width, job.channels}, owned);
  return copy.data();
}

void PackedImage::put_back() {
  if (held && use == Use::add) by_blocks(unpack_block, {held, copy.data(), image.channel, width, job.channels}, owned);
}

float* PackedPoints::read(const Block& block) const {
  if (!is_copy()) return in_array(block);
  float* const from = in_array(block);
  if (array.stride[0] == 1) {
    pack_block({from, copy.data(), array.channel, channels, channels}, {0, block.count});
  } else {  // such as the cotangent of a sum, which repeats one number
    for (i64 i = 0; i < block.count; ++i)
      for (i64 c = 0; c < channels; ++c) copy.data()[i * channels + c] = from[i * array.stride[0] + c * array.channel];
  }
  store(copy.data() + block.count * channels, Floats{});  // a surplus is not used, but a subnormal one would be slow
  return copy.data();
}

void PackedPoints::write(const Block& block) const {
  if (is_copy()) unpack_block({in_array(block), copy.data(), array.channel, channels, channels}, {0, block.count});
}

}  // namespace warp::WARP_TARGET
