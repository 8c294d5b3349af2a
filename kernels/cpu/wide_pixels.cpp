// Sampling pictures with lanes that hold channels, where a pixel fills most of a quad at least, and a few vectors at
// most. A pixel is read and written in whole quads or vectors, which may reach into the pixels after it.
#include "channels.h"
#include "interior.h"
#include "point.h"

namespace warp::WARP_TARGET {
namespace {

constexpr int kMostChannels = 32;

// Keeps GCC from working an address out again from its parts, for each lane.
template <class T>
WARP_INLINE T as_one_value(T value) {
  asm("" : "+r"(value));
  return value;
}

template <class T, class Real, class F, bool InQuads>
class WidePixels final : public Stage<Real> {
  using V = Vector<Real>;
  static constexpr int Dim = 2, K = F::taps, kTaps = tap_count<K, Dim>, kCount = Lane<V>::count;
  static constexpr int kWidth = InQuads ? kPerQuad<Real> : kCount;  // channels at a time
  static constexpr int kRoom = kMostChannels + kWidth;
  static constexpr bool kIsInteger = sizeof(T) <= 2;

 public:
  explicit WidePixels(const Job& job)
      : job(job), channels(int(job.channels)), out_size(size_of(job.out.type)), interior(job, K),
        last_pixel(last_offset_to_overread(job, 1, kWidth * sizeof(T))) {
    interior.allow_overread(job, K, kWidth * sizeof(T));
    Stencil<V, Dim, F, 0> outside_then_unknown;
    outside_then_unknown.unknown = lane_numbers<Int<V>>() == 1;
    for (int c = 0; c < channels; ++c) {
      fill[c] = load<T>(&job.fill[c % kFills].bits);
      const V blank = blank_result(job, outside_then_unknown, c);
      blanks[0][c] = blank[0];
      blanks[1][c] = blank[1];
    }
  }

  // Results are stored in the order of their points, so that each writes over what the one before had too much.
  void run(const Block& block, const Located<Real>& given) override {
    located = &given;
    pixels = reinterpret_cast<const T*>(job.image.data) + block.batch * job.image.batch;
    out = job.out.data + block.offset_in(job.out) * out_size;
    sort_vectors<Dim>(interior, K, given, sorted);
    inside = sorted.inside.begin();
    outside = sorted.outside.begin();
    const int in_place = job.out.type == job.real ? at_least(block.count / kCount - 1, 0) * kCount : 0;
    sample({0, in_place}, reinterpret_cast<Real*>(out));
    for (int first = in_place; first < block.count; first += kBatch) {
      const int end = at_most(first + kBatch, block.count);
      sample({first, end}, results);
      write_run(job.out.type, out + i64(first) * channels * out_size, results, (end - first) * channels);
    }
  }

 private:
  static constexpr int kBatch = 32;  // points whose results are converted at once
  const Job& job;
  const int channels, out_size;
  Interior interior;
  const int last_pixel;  // the last offset from which a whole width can be read
  T fill[kRoom] = {};
  Real blanks[2][kRoom] = {};                        // the results outside, and at an unknown position
  T spare[kCount * kTaps * kMostChannels + kWidth];  // copies of the pixels after `last_pixel`
  alignas(64) Real results[kBatch * kMostChannels + 64];

  // Of the block under way.
  const Located<Real>* located;
  const T* pixels;
  char* out;
  Sorted sorted;
  const short *inside, *outside;  // the next vectors of those kinds

  WARP_OUT_OF_LINE void sample(Range points, Real* to) {
    for (int i = int(points.begin); i < points.end;) {
      int end = i;
      for (; end < points.end && inside != sorted.inside.end() && *inside == end; ++inside) end += kCount;
      if (end > i) {
        // Off the kinks no weight is zero, so there is no inf or NaN to keep out.
        if (kIsInteger || !meets_kinks(i, end)) sample_inside<true>(i, end, to);
        else sample_inside<kIsInteger>(i, end, to);
      } else if (end += kCount; outside != sorted.outside.end() && *outside == i) {
        ++outside;
        keep_blanks(Mask<V>{}, to);
      } else {
        sample_edge(i, to);
      }
      to += (end - i) * channels;
      i = end;
    }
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
      if (channels <= kCount) {
        for (int l = 0; l < kCount; ++l, to += channels) store(to, point(l).evaluate(0).of[0][0]);
        return;
      }
      for (int l = 0; l < kCount; ++l, to += channels) {
        const auto own = point(l);
        for (i64 c = 0; c < channels; c += kCount) store(to + c, own.evaluate(c).of[0][0]);
      }
    }
  }

  WARP_INLINE bool meets_kinks(int first, int end) const {
    Comparison<V> met{};
    for (int i = first; i < end; i += kCount) met |= located->template on_kink<Dim>(i);
    return any(met);
  }

  template <bool Finite>
  WARP_OUT_OF_LINE void sample_inside(i64 first, i64 end, Real* __restrict to) const {
    const i64 step = channels, along = job.image.stride[0], across = job.image.stride[1];
    const i64 vector_bytes = kCount * step * out_size;
    const T* const ahead = pixels + (K + rows_to_prefetch(job)) * across;
    const char* upcoming = out + (first * step + to_next_block(job)) * out_size;
    const T* rows[K];
    WARP_UNROLL
    for (int k = 0; k < K; ++k) rows[k] = as_one_value(pixels + k * across);
    const Located<Real>& places = *located;
    for (i64 i = first; i < end; i += kCount, to += kCount * step, upcoming += vector_bytes) {
      const int* offsets = sorted.offset.at + i;
      if constexpr (InQuads) prefetch<kCount * sizeof(Quad)>(upcoming);
      else
        for (i64 skip = 0; skip < vector_bytes; skip += 64) prefetch<1>(upcoming + skip);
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
    for (int l = 0; l < kCount; ++l, to += channels)
      for (int c = 0; c < channels; c += kWidth) store(to + c, load<Vector<Real, kWidth>>(blanks[unknown[l] & 1] + c));
  }

  WARP_OUT_OF_LINE void sample_edge(int i, Real* __restrict to) {
    const Edge<Real, Dim, F, 0> edge(job, *located, i);
    if (edge.all_blank()) return keep_blanks(edge.stencil.unknown, to);
    const T* taps[kTaps][kCount];
    for (int tap = 0; tap < kTaps; ++tap) edge.taps[tap].find_pixels(pixels, fill, taps[tap]);
    for_each_lane(lane_bits(edge.furthest > last_pixel), [&](int l) {
      for (int tap = 0; tap < kTaps; ++tap) {
        T* copy = spare + (l * kTaps + tap) * channels;
        __builtin_memset(copy + channels, 0, kWidth * sizeof(T));
        taps[tap][l] = static_cast<T*>(__builtin_memcpy(copy, taps[tap][l], channels * sizeof(T)));
      }
    });
    sum<kIsInteger>(edge.stencil.weights, [&](int l, int tap) WARP_LAMBDA { return taps[tap][l]; }, channels, to);
    for_each_lane(lane_bits(edge.stencil.blank), [&](int l) {
      __builtin_memcpy(to + l * channels, blanks[edge.stencil.unknown[l] & 1], channels * sizeof(Real));
    });
  }
};

template <class T, class Real, Mode Chosen>
Stage<Real>* new_sampler(const Job& job) {
  if (job.channels > kPerQuad<Real>) return new WidePixels<T, Real, Filter<Chosen>, false>(job);
  if constexpr (same_type<T, Real>) return new WidePixels<T, Real, Filter<Chosen>, true>(job);
  return nullptr;
}

}  // namespace

template <class Real>
OwnedStage<Real> make_wide_pixel_sampler(const Job& job) {
  constexpr int fewest = same_type<Real, float> ? 3 : 2;  // fewer are read quicker in lanes of points
  if (job.ndim != 2 || job.alpha_weighted || job.channels < fewest || job.channels > kMostChannels) return nullptr;
  if (job.image.channel != 1 || job.out.channel != 1 || job.out.stride[job.walk[0]] != job.channels) return nullptr;
  if (!has_short_offsets(job) || !holds_fills(job)) return nullptr;
  OwnedStage<Real> stage;
  with_type(job.image.type, [&]<class T>(Tag<T>) {
    if constexpr (same_type<T, Real> || (same_type<Real, float> && is_common_pixel<T>)) {
      if (job.mode == Mode::linear) stage.reset(new_sampler<T, Real, Mode::linear>(job));
    }
    if constexpr (same_type<T, Real>) {
      if (job.mode == Mode::cubic) stage.reset(new_sampler<T, Real, Mode::cubic>(job));
    }
  });
  return stage;
}

template OwnedStage<float> make_wide_pixel_sampler(const Job&);
template OwnedStage<double> make_wide_pixel_sampler(const Job&);

}  // namespace warp::WARP_TARGET
