#include "channels.h"

#include "point.h"

namespace warp::WARP_TARGET {
namespace {

constexpr int kFewestChannels = 16, kMostChannels = 2048;
constexpr i64 kLargestCopy = 1 << 21;  // floats
constexpr i64 kPixelsPerPoint = 4;     // with fewer points than that, the copy costs more than it saves

i64 pixel_count(const Job& job) {
  i64 count = 1;
  for (int a = 0; a < job.ndim; ++a) count *= job.axis[a].extent;
  return count;
}

bool has_dense_planes(const Job& job) {
  i64 stride = 1;
  for (int a = 0; a < job.ndim; stride *= job.axis[a++].extent)
    if (job.axis[a].extent > 1 && job.image.stride[a] != stride) return false;
  return true;
}

// Four neighbouring columns of a matrix, from as many rows as there are lanes.
WARP_INLINE void read_columns(const float* from, i64 step, Floats (&column)[4]) {
  gather_words<4>([&](int row) WARP_LAMBDA { return reinterpret_cast<const char*>(from + row * step); }, column);
}

// to[column * to_step + row] = from[row * from_step + column]
template <bool FromPlanes>
void transpose(const float* from, i64 from_step, float* to, i64 to_step, i64 rows, i64 columns) {
  if (rows < kLanes || columns < 4) {
    for (i64 row = 0; row < rows; ++row)
      for (i64 column = 0; column < columns; ++column) to[column * to_step + row] = from[row * from_step + column];
    return;
  }
  const auto move = [&](i64 row, i64 column) WARP_LAMBDA {
    Floats moved[4];
    read_columns(from + row * from_step + column, from_step, moved);
    WARP_UNROLL
    for (int k = 0; k < 4; ++k) store(to + (column + k) * to_step + row, moved[k]);
  };
  // A few planes at a time, as their rows often compete for one place in the cache.
  if constexpr (FromPlanes) {
    for_each_group({0, rows}, kLanes, [&](i64 row) WARP_LAMBDA {
      for_each_group({0, columns}, 4, [&](i64 column) WARP_LAMBDA { move(row, column); });
    });
  } else {
    for_each_group({0, columns}, 4, [&](i64 column) WARP_LAMBDA {
      for_each_group({0, rows}, kLanes, [&](i64 row) WARP_LAMBDA { move(row, column); });
    });
  }
}

void pack(const float* planes, i64 plane_step, float* packed, i64 channels, Range pixels) {
  for (i64 i = pixels.begin; i < pixels.end; i += kBlock)
    transpose<true>(planes + i, plane_step, packed + i * channels, channels, channels,
                    at_most<i64>(pixels.end - i, kBlock));
}

void unpack(float* planes, i64 plane_step, const float* packed, i64 channels, Range pixels) {
  for (i64 i = pixels.begin; i < pixels.end; i += kBlock)
    transpose<false>(packed + i * channels, channels, planes + i, plane_step, at_most<i64>(pixels.end - i, kBlock),
                     channels);
}

// A pixel that holds the fill, for the taps that read it.
Scratch filled_pixel(const Job& job) {
  Scratch pixel(job.channels);
  for (i64 c = 0; c < job.channels; ++c) pixel.data()[c] = float(fill_of(job, c).value);
  return pixel;
}

template <int Dim, class F, int Order>
WARP_INLINE Point<float, Floats, Dim, F, Order> point_of(const Edge<float, Dim, F, Order>& edge, int l,
                                                         const float* pixels, const float* fill) {
  const auto pixel_of = [&](int tap)
                            WARP_LAMBDA { return edge.taps[tap].filled[l] ? fill : pixels + edge.taps[tap].offset[l]; };
  return {edge.stencil.weights, l, pixel_of};
}

template <int Dim, class F>
class Sampler final : public Stage<float> {
 public:
  explicit Sampler(const Job& given)
      : image(given, {0, kFar}, PackedImage::Use::read), out(given.out, given.channels), fill(filled_pixel(given)) {}

  void run(const Block& block, const Located<float>& located) override {
    const Job& job = image.job;
    const i64 channels = job.channels, step = out.step();
    const float* pixels = image.pixels(block.batch);
    float* results = out.at(block);
    for (int i = 0; i < block.count; i += kLanes) {
      const Edge<float, Dim, F, 0> edge(job, located, i);
      const unsigned lanes = block.lanes_at(i, kLanes), blank = lane_bits(edge.stencil.blank);
      for_each_lane(lanes & ~blank, [&](int l) WARP_LAMBDA {
        const auto point = point_of(edge, l, pixels, fill.data());
        float* result = results + (i + l) * step;
        for_each_group({0, channels}, kLanes,
                       [&](i64 c) WARP_LAMBDA { store(result + c, point.evaluate(c).of[0][0]); });
      });
      for (int first = 0; (lanes & blank) && first < kFills; ++first) {
        const Floats value = blank_result(job, edge.stencil, first);
        for_each_lane(lanes & blank, [&](int l) WARP_LAMBDA {
          for (i64 c = first; c < channels; c += kFills) results[(i + l) * step + c] = value[l];
        });
      }
    }
    out.write(block);
  }

 private:
  PackedImage image;
  const PackedPoints out;
  const Scratch fill;
};

// The gradient in the field. Each channel's term is worked out in a lane of channels, and added in a lane of points, so
// that the terms are added in the order of their channels as everywhere else.
template <int Dim, class F>
class Deriver final : public Stage<float> {
 public:
  explicit Deriver(const Job& given)
      : image(given, {0, kFar}, PackedImage::Use::read), cotangent(given.cotangent, given.channels),
        fill(filled_pixel(given)), terms(Dim * kLanes * given.channels) {}

  void run(const Block& block, const Located<float>& located) override {
    const float* pixels = image.pixels(block.batch);
    const float* cotangents = cotangent.read(block);
    for (int i = 0; i < block.count; i += kLanes) {
      const unsigned lanes = block.lanes_at(i, kLanes);
      const float* first = cotangents + i * cotangent.step();
      if (any(located.on_kink<Dim>(i))) find_terms<Anywhere<F, 1>>(located, i, lanes, pixels, first);
      else find_terms<F>(located, i, lanes, pixels, first);
      add_terms(i);
    }
    write(image.job.out, block, {0, Dim}, gradient);
  }

 private:
  PackedImage image;
  const PackedPoints cotangent;
  const Scratch fill, terms;  // [axis][lane][channel]
  Line<float> gradient[Dim];

  template <class Taps>
  WARP_OUT_OF_LINE void find_terms(const Located<float>& located, int i, unsigned lanes, const float* pixels,
                                   const float* cotangents) {
    const Edge<float, Dim, Taps, 1> edge(image.job, located, i);
    const i64 channels = image.job.channels, step = cotangent.step();
    const auto keep = [&](int l, auto slopes) WARP_LAMBDA {
      float* term = terms.data() + l * channels;
      const float* factor = cotangents + l * step;
      for_each_group({0, channels}, kLanes, [&](i64 c) WARP_LAMBDA {
        const Partials<Floats, 1, Dim, 1> slope = slopes(c);
        const Floats factors = load<Floats>(factor + c);
        WARP_UNROLL
        for (int a = 0; a < Dim; ++a) store(term + a * kLanes * channels + c, slope.of[0][a] * factors);
      });
    };
    const unsigned blank = lane_bits(edge.stencil.blank);
    for_each_lane(lanes & ~blank, [&](int l) WARP_LAMBDA {
      const auto point = point_of(edge, l, pixels, fill.data());
      keep(l, [&](i64 c) WARP_LAMBDA { return point.evaluate(c); });
    });
    for_each_lane(lanes & blank, [&](int l) WARP_LAMBDA {
      Partials<Floats, 1, Dim, 1> slope;
      for (Floats& each : slope.of[0]) each = splat<Floats>(blank_result(image.job, edge.stencil, 0)[l]);
      keep(l, [&](i64) WARP_LAMBDA { return slope; });
    });
  }

  // Lanes past the end of the block hold earlier terms or none, and are not written.
  WARP_INLINE void add_terms(int i) {
    const i64 channels = image.job.channels;
    Floats sum[Dim] = {};
    for (i64 next = 0; next < channels; next += 4) {
      const i64 first = at_most(next, channels - 4);
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) {
        Floats term[4];
        read_columns(terms.data() + a * kLanes * channels + first, channels, term);
        WARP_UNROLL
        for (int k = 0; k < 4; ++k)
          if (first + k >= next) sum[a] += term[k];
      }
    }
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) store(&gradient[a][i], sum[a] * float(position_scale(image.job, a)));
  }
};

}  // namespace

PackedImage::PackedImage(const Job& given, Range slab, Use use)
    : job(given), image(given.image), use(use), copy(image.channel == 1 ? 0 : pixel_count(given) * given.channels) {
  if (!copy.data()) return;
  const i64 slices = job.axis[job.ndim - 1].extent, slice = pixel_count(job) / slices;
  owned = {slab.begin * slice, at_most(slab.end, slices) * slice};
  job.image.channel = 1;
  for (i64& stride : job.image.stride) stride *= job.channels;
}

float* PackedImage::pixels(i64 batch) {
  float* wanted = in_array(batch);
  if (!copy.data()) return wanted;
  if (wanted != held) {
    put_back();
    held = wanted;
    pack(held, image.channel, copy.data(), job.channels, owned);
  }
  return copy.data();
}

void PackedImage::put_back() {
  if (held && use == Use::add) unpack(held, image.channel, copy.data(), job.channels, owned);
}

float* PackedPoints::read(const Block& block) const {
  if (!copy.data()) return in_array(block);
  const float* from = in_array(block);
  if (array.stride[0] == 1) {
    pack(from, array.channel, copy.data(), channels, {0, block.count});
  } else {  // such as the cotangent of a sum, which repeats one number
    for (i64 i = 0; i < block.count; ++i)
      for (i64 c = 0; c < channels; ++c) copy.data()[i * channels + c] = from[i * array.stride[0] + c * array.channel];
  }
  return copy.data();
}

void PackedPoints::write(const Block& block) const {
  if (copy.data()) unpack(in_array(block), array.channel, copy.data(), channels, {0, block.count});
}

bool suits_channel_lanes(const Job& job, const Array& points, Range blocks) {
  static_assert(kLanes <= kFewestChannels);
  if (job.image.type != Type::f32 || points.type != Type::f32 || job.walk[0] != 0) return false;
  if (job.channels < kFewestChannels || job.channels > kMostChannels) return false;
  if (job.image.channel == 1) return true;
  if (!has_dense_planes(job) || pixel_count(job) > kLargestCopy / job.channels) return false;
  const i64 in_share = length(blocks) * (job.points[0] / blocks_per_row(job));
  const i64 in_image = job.image.batch ? job.points[0] * job.points[1] * job.points[2] : in_share;
  return at_most(in_share, in_image) * kPixelsPerPoint >= pixel_count(job);
}

OwnedStage<float> make_sampler_across_channels(const Job& job, const Share& share) {
  OwnedStage<float> stage;
  const bool can_write = job.out.channel == 1 || job.out.stride[0] == 1;
  if (can_write && !job.alpha_weighted && suits_channel_lanes(job, job.out, share.blocks))
    with_usual_filter(job, [&]<int Dim, class F>() { stage.reset(new Sampler<Dim, F>(job)); });
  return stage;
}

OwnedStage<float> make_deriver_across_channels(const Job& job, const Share& share) {
  OwnedStage<float> stage;
  if (job.order == 1 && suits_channel_lanes(job, job.cotangent, share.derived))
    with_usual_filter(job, [&]<int Dim, class F>() { stage.reset(new Deriver<Dim, F>(job)); });
  return stage;
}

}  // namespace warp::WARP_TARGET
