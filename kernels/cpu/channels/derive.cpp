// The gradient in the field, in lanes of channels.
#include "channels.h"
#include "packed.h"
#include "point.h"

namespace warp::WARP_TARGET {
namespace {

template <int Dim, class F, int Order>
WARP_INLINE Point<float, Floats, Dim, F, Order> point_of(const Edge<float, Dim, F, Order>& edge, int l,
                                                         const float* pixels, const float* fill) {
  const auto pixel_of = [&](int tap)
                            WARP_LAMBDA { return edge.taps[tap].filled[l] ? fill : pixels + edge.taps[tap].offset[l]; };
  return {edge.stencil.weights, l, pixel_of};
}

// Each channel's term is worked out in a lane of channels, and added in a lane of points, so that the terms are added
// in the order of their channels as everywhere else.
template <int Dim, class F>
class Deriver final : public Stage<float> {
 public:
  explicit Deriver(const Job& given)
      : image(given, {0, kFar}, PackedImage::Use::read), cotangent(given.cotangent, given.channels),
        fill(make_pixel<float>(given.channels, [&](i64 c) { return float(fill_of(given, c).value); })),
        terms(Dim * kLanes * given.channels) {}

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
  const Scratch<> fill, terms;  // [axis][lane][channel]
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

OwnedStage<float> make_deriver_across_channels(const Job& job, const Share& share) {
  OwnedStage<float> stage;
  static_assert(kLanes <= kManyChannels);
  if (job.order == 1 && job.channels >= kManyChannels &&
      suits_packing(job, job.cotangent, share.derived, PackedImage::Use::read))
    with_usual_filter(job, [&]<int Dim, class F>() { stage.reset(new Deriver<Dim, F>(job)); });
  return stage;
}

}  // namespace warp::WARP_TARGET
