// B-spline coefficients along `filter_axis`. Along that axis, point i of `out` lies at pixel origin + i of the image.
#include "blocks.h"
#include "../core/prefilter.h"

namespace warp::WARP_TARGET {
namespace {

template <class Real>
class Prefilter {
  using V = Vector<Real>;
  static constexpr int kRadius = kPrefilterRadius<Real>;

 public:
  explicit Prefilter(const Job& job) : job(job), along(int(job.filter_axis)), axis(job.axis[along]) {}

  void run(const Block& block, i64 channel) {
    const Real fill = Real(fill_of(job, channel).value);
    if (along == 0) read_row(block, channel, fill);
    else read_rows(block, channel, fill);
    Line<Real> result;
    for (int i = 0; i < block.count; i += Lane<V>::count)
      store(&result[i], prefiltered<V>([&](int k) WARP_LAMBDA { return load<V>(neighbours[kRadius + k] + i); }));
    write(job.out, block, {channel, channel + 1}, &result);
  }

 private:
  const Job& job;
  const int along;
  const Axis axis;
  Line<Real> lines[2 * kRadius + 1] = {};
  const Real* neighbours[2 * kRadius + 1];  // of the block's first pixel, each followed by those of the others

  int pixel_at(const Block& block, int shift) const {
    int pixel[1];
    pad(int(job.origin[along] + block.at[along]) + shift, tap_padding(axis, true), int(axis.size), pixel);
    return pixel[0] == kFilled ? kFilled : held_index(pixel[0], axis);
  }

  void read_row(const Block& block, i64 channel, Real fill) {
    Real* row = reinterpret_cast<Real*>(lines);
    const i64 start = block.offset_in(job.image, channel) - block.at[0] * job.image.stride[0];
    with_type(job.image.type, [&]<class T>(Tag<T>) {
      const T* pixels = reinterpret_cast<const T*>(job.image.data) + start;
      const i64 first = job.origin[0] + block.at[0] - kRadius;
      const Range inside{at_least<i64>(axis.start, 0), at_most(axis.start + axis.extent, axis.size)};
      for (int i = 0; i < block.count + 2 * kRadius; ++i) {
        const int pixel = contains(inside, first + i) ? int(first + i - axis.start) : pixel_at(block, i - kRadius);
        row[i] = pixel == kFilled ? fill : Real(number(pixels[pixel * job.image.stride[0]]));
      }
    });
    for (int k = 0; k <= 2 * kRadius; ++k) neighbours[k] = row + k;
  }

  void read_rows(const Block& block, i64 channel, Real fill) {
    const bool holds_reals = job.image.type == job.real && block.step_in(job.image) == 1;
    for (int k = 0; k <= 2 * kRadius; ++k) {
      Block row = block;
      row.at[along] = pixel_at(block, k - kRadius);
      neighbours[k] = lines[k].at;
      if (row.at[along] == kFilled) {
        for (Real& value : lines[k].at) value = fill;
      } else if (holds_reals && row.at[along] < axis.extent - 1 && job.image.stride[along] >= Lane<V>::count) {
        // The last vector runs on into the next row.
        neighbours[k] = reinterpret_cast<const Real*>(job.image.data) + row.offset_in(job.image, channel);
      } else {
        read(job.image, row, {channel, channel + 1}, lines + k);
      }
    }
  }
};

template <class Real>
void prefilter_blocks(const Job& job, const Share& share) {
  Prefilter<Real> filter(job);
  for_each_block(job, share.blocks, [&](const Block& block) {
    for (i64 c = 0; c < job.channels; ++c) filter.run(block, c);
  });
}

}  // namespace

void prefilter(const Job& job, const Share& share) {
  if (job.real == Type::f32) prefilter_blocks<float>(job, share);
  else prefilter_blocks<double>(job, share);
}

}  // namespace warp::WARP_TARGET
