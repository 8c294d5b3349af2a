// The image's values, in lanes of channels.
//
// A pixel that is narrower than its lanes is read and written whole all the same, which reaches into the pixels after
// it.
#include "channels.h"
#include "packed.h"
#include "point.h"
#include "../interior.h"

namespace warp::WARP_TARGET {
namespace {

template <class T, class Real, int Dim, class F, bool InQuads>
class PixelSampler final : public Stage<Real> {
  using V = Vector<Real>;
  static constexpr int K = F::taps, kTaps = tap_count<K, Dim>, kRows = kTaps / K, kCount = Lane<V>::count;
  static constexpr int kWidth = InQuads ? kPerQuad<Real> : kCount;  // channels at a time
  static constexpr int kBatch = 32;                                 // points whose results are converted at once
  static constexpr bool kIsInteger = sizeof(T) <= 2;

 public:
  explicit PixelSampler(const Job& job)
      : job(job), channels(job.channels), out_size(size_of(job.out.type)), interior(job, K), steps(job.image),
        fill(make_pixel<T>(channels, [&](i64 c) { return load<T>(&job.fill[c % kFills].bits); })),
        blanks{blank_pixel(false), blank_pixel(true)},
        results((job.out.type == job.real ? 2 * kCount : kBatch) * channels) {
    if (channels >= kWidth) return;
    interior.allow_overread(job, K, kWidth * sizeof(T));
    last_pixel = last_offset_to_overread(job, 1, kWidth * sizeof(T));
  }

  // Results are stored in the order of their points, so that each writes over what the one before had too much.
  void run(const Block& block, const Located<Real>& given) override {
    located = &given;
    pixels = reinterpret_cast<const T*>(job.image.data) + block.batch * job.image.batch;
    out = job.out.data + block.offset_in(job.out) * out_size;
    sort_vectors<Dim>(interior, K, given, sorted);
    inside = sorted.inside.begin();
    outside = sorted.outside.begin();
    const int whole_vectors = at_least(block.count / kCount - (channels < kWidth), 0);
    const int in_place = job.out.type == job.real ? whole_vectors * kCount : 0;
    sample({0, in_place}, reinterpret_cast<Real*>(out));
    for (int first = in_place; first < block.count; first += kBatch) {
      const int end = at_most(first + kBatch, block.count);
      sample({first, end}, results.data());
      write_run(job.out.type, out + first * channels * out_size, results.data(), int((end - first) * channels));
    }
  }

 private:
  const Job& job;
  const i64 channels, out_size;
  Interior interior;
  const TapSteps<K, Dim> steps;
  int last_pixel = 0x7fffffff;  // the last offset from which a whole width can be read
  const Scratch<T> fill;
  const Scratch<Real> blanks[2];  // the results outside, and at an unknown position
  const Scratch<Real> results;
  T spare[kCount][kTaps][kWidth];  // copies of the pixels after `last_pixel`

  // Of the block under way.
  const Located<Real>* located;
  const T* pixels;
  char* out;
  Sorted sorted;
  const short *inside, *outside;  // the next vectors of those kinds

  Scratch<Real> blank_pixel(bool is_unknown) const {
    Stencil<Real, Dim, F, 0> stencil;
    stencil.unknown = is_unknown;
    return make_pixel<Real>(channels, [&](i64 c) { return blank_result(job, stencil, c); });
  }

  WARP_OUT_OF_LINE void sample(Range points, Real* to) {
    for (int i = int(points.begin); i < points.end;) {
      int end = i;
      for (; end < points.end && inside != sorted.inside.end() && *inside == end; ++inside) end += kCount;
      const bool is_inside = end > i, is_outside = outside != sorted.outside.end() && *outside == i;
      end = at_least(end, i + kCount);
      outside += is_outside;
      if (is_outside) keep_blanks(Mask<V>{}, to);
      else if (!is_inside) sample_edge(i, to);
      else if (kIsInteger || !meets_kinks(i, end)) sample_inside<true>(i, end, to);
      else sample_inside<kIsInteger>(i, end, to);
      to += (end - i) * channels;
      i = end;
    }
  }

  // Off the kinks no weight is zero, so there is no inf or NaN to keep out.
  WARP_INLINE bool meets_kinks(int first, int end) const {
    Comparison<V> met{};
    for (int i = first; i < end; i += kCount) met |= located->template on_kink<Dim>(i);
    return any(met);
  }

  // `pixel_of(l, tap)` gives the pixel that a tap of lane l reads. `Finite` is as in a Source (interpolate.h).
  template <bool Finite, class PixelOf>
  static WARP_INLINE void sum(const Weights<V, F, 0> (&weights)[Dim], PixelOf pixel_of, i64 channels, Real* to) {
    if constexpr (InQuads) {
      sample_in_quads<Finite>(weights, pixel_of, to, channels);
    } else {
      const auto point = [&](int l) WARP_LAMBDA {
        return Point<T, V, Dim, F, 0, Finite>(weights, l, [&](int tap) WARP_LAMBDA { return pixel_of(l, tap); });
      };
      if (Finite && channels <= kCount) {  // the usual case is worth a loop of its own
        for (int l = 0; l < kCount; ++l, to += channels) store(to, point(l).evaluate(0).of[0][0]);
        return;
      }
      const Range lanes{0, at_least<i64>(channels, kCount)};
      for (int l = 0; l < kCount; ++l, to += channels) {
        const auto own = point(l);
        for_each_group(lanes, kCount, [&](i64 c) WARP_LAMBDA { store(to + c, own.evaluate(c).of[0][0]); });
      }
    }
  }

  template <bool Finite>
  WARP_OUT_OF_LINE void sample_inside(i64 first, i64 end, Real* __restrict to) const {
    const i64 step = channels, along = job.image.stride[0], vector_bytes = kCount * step * out_size;
    const T* const ahead = pixels + (K + rows_to_prefetch(job)) * job.image.stride[1];
    const char* upcoming = out + (first * step + to_next_block(job)) * out_size;
    const i64 prefetched = vector_bytes <= 1024 ? vector_bytes : 0;  // the processor foresees longer runs
    const T* rows[kRows];
    WARP_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = as_one_value(pixels + steps.to[row * K]);
    const Located<Real>& places = *located;
    for (i64 i = first; i < end; i += kCount, to += kCount * step, upcoming += vector_bytes) {
      const int* offsets = sorted.offset.at + i;
      if constexpr (InQuads) prefetch<kCount * sizeof(Quad)>(upcoming);
      else
        for (i64 skip = 0; skip < prefetched; skip += 64) prefetch<1>(upcoming + skip);
      const auto pixel_of = [&](int l, int tap) WARP_LAMBDA {
        if (tap == 0 && (!InQuads || l % 4 == 0)) prefetch<1>(ahead + offsets[l]);
        return rows[tap / K] + as_one_value(offsets[l] + tap % K * along);
      };
      Weights<V, F, 0> weights[Dim];
      interior_weights_at(places, int(i), weights);
      sum<Finite>(weights, pixel_of, step, to);
    }
  }

  WARP_INLINE void keep_blanks(Mask<V> unknown, Real* to) const {
    const i64 channels = this->channels;
    WARP_UNROLL
    for (int l = 0; l < kCount; ++l, to += channels) {
      const Real* blank = blanks[unknown[l] & 1].data();
      for_each_group({0, InQuads ? kWidth : at_least<i64>(channels, kWidth)}, kWidth,
                     [&](i64 c) WARP_LAMBDA { store(to + c, load<Vector<Real, kWidth>>(blank + c)); });
    }
  }

  WARP_OUT_OF_LINE void sample_edge(int i, Real* __restrict to) {
    const Edge<Real, Dim, F, 0> edge(job, *located, i);
    if (edge.all_blank()) return keep_blanks(edge.stencil.unknown, to);
    const T* taps[kTaps][kCount];
    for (int tap = 0; tap < kTaps; ++tap) edge.taps[tap].find_pixels(pixels, fill.data(), taps[tap]);
    for_each_lane(lane_bits(edge.furthest > last_pixel), [&](int l) {
      __builtin_memset(spare[l], 0, sizeof spare[l]);
      for (int tap = 0; tap < kTaps; ++tap)
        taps[tap][l] = static_cast<T*>(__builtin_memcpy(spare[l][tap], taps[tap][l], channels * sizeof(T)));
    });
    sum<false>(edge.stencil.weights, [&](int l, int tap) WARP_LAMBDA { return taps[tap][l]; }, channels, to);
    for_each_lane(lane_bits(edge.stencil.blank), [&](int l) {
      __builtin_memcpy(to + l * channels, blanks[edge.stencil.unknown[l] & 1].data(), channels * sizeof(Real));
    });
  }
};

template <class T, class Real, int Dim, class F>
Stage<Real>* new_sampler(const Job& job) {
  if (job.channels > kPerQuad<Real>) return new PixelSampler<T, Real, Dim, F, false>(job);
  if constexpr (same_type<T, Real>) return new PixelSampler<T, Real, Dim, F, true>(job);
  return nullptr;
}

// For an image and a result whose channels lie side by side. The stage refers to `job`.
template <class Real>
OwnedStage<Real> make_pixel_sampler(const Job& job) {
  OwnedStage<Real> stage;
  with_type(job.image.type, [&]<class T>(Tag<T>) {
    with_usual_filter(job, [&]<int Dim, class F>() {
      constexpr bool is_tensor = same_type<T, float> && same_type<Real, float>;
      constexpr bool is_integer = same_type<Real, float> && is_common_pixel<T> && F::taps == 2;
      if constexpr (is_tensor || (Dim == 2 && (same_type<T, Real> || is_integer)))
        stage.reset(new_sampler<T, Real, Dim, F>(job));
    });
  });
  return stage;
}

// Gives the sampler each block as a job of its own, in which the channels of both arrays lie side by side.
class OnCopies final : public Stage<float> {
 public:
  explicit OnCopies(const Job& given)
      : image(given, {0, kFar}, PackedImage::Use::read), out(given.out, given.channels), job(image.job) {
    job.image.batch = 0;
    job.out = out.as_array();
    sampler = make_pixel_sampler<float>(job);
  }

  void run(const Block& block, const Located<float>& located) override {
    job.image.data = reinterpret_cast<char*>(image.pixels(block.batch));
    job.out.data = reinterpret_cast<char*>(out.at(block));
    sampler->run(Block{0, 0, {}, block.count, 0}, located);
    out.write(block);
  }

 private:
  PackedImage image;
  const PackedPoints out;
  Job job;
  OwnedStage<float> sampler;
};

// Few planes repay it only in a small image, whose copy stays in the cache and whose points are often at the edge.
bool repays_copies(const Job& job) {
  if (job.image.channel == 1) return job.channels >= 4;
  const int fewest = job.mode == Mode::linear && job.ndim == 2 ? 8 : 6;
  return job.channels >= kManyChannels || (job.channels >= fewest && pixel_count(job) * job.channels <= 1 << 18);
}

}  // namespace

template <class Real>
OwnedStage<Real> make_sampler_across_channels(const Job& job, const Share& share) {
  const int fewest = same_type<Real, double>    ? 2
                     : job.mode == Mode::linear ? 3
                                                : 4;  // fewer are read quicker in lanes of points
  if (job.alpha_weighted || job.channels < fewest || job.channels > kMostChannels) return nullptr;
  if (!holds_fills(job) || !with_usual_filter(job, []<int, class>() {})) return nullptr;
  const bool writes_pixels = job.out.channel == 1 && job.out.stride[job.walk[0]] == job.channels;
  if (job.image.channel == 1 && writes_pixels) return make_pixel_sampler<Real>(job);
  if constexpr (same_type<Real, float>) {
    const bool writes_planes = job.out.channel != 1 && job.out.stride[0] == 1;
    if (repays_copies(job) && (writes_pixels || writes_planes) &&
        suits_packing(job, job.out, share.blocks, PackedImage::Use::read))
      return OwnedStage<float>(new OnCopies(job));
  }
  return nullptr;
}

template OwnedStage<float> make_sampler_across_channels(const Job&, const Share&);
template OwnedStage<double> make_sampler_across_channels(const Job&, const Share&);

}  // namespace warp::WARP_TARGET
