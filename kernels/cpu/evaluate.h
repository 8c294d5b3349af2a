// Interpolating a located block, or its derivatives, a few channels at a time.
#pragma once

#include "patches.h"
#include "../core/alpha.h"

namespace warp::WARP_TARGET {

constexpr int kGroup = 4;  // channels at a time

// Which of a pixel's neighbours follows its last channel directly, so that one load takes both.
enum class Next { none, along_x, along_last_axis };

// The Source for vectors inside the image.
template <class T, int C, bool Adjacent, class V>
struct Runs {
  static constexpr int channels = C;
  static constexpr bool finite = sizeof(T) <= 2;
  using Cursor = const T*;

  const T* plane;
  const int* offsets;
  i64 stride[kMaxDims];

  WARP_INLINE Cursor start() const { return plane; }
  WARP_INLINE Cursor step(Cursor from, int axis, int k) const { return from + k * stride[axis]; }
  template <int K>
  WARP_INLINE void read(Cursor row, V (&taps)[K][C]) const {
    V run[K * C];
    if constexpr (Adjacent) gather<K * C>(row, offsets, run);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      if constexpr (!Adjacent) gather<C>(step(row, 0, k), offsets, run + k * C);
      WARP_UNROLL
      for (int c = 0; c < C; ++c) taps[k][c] = run[k * C + c];
    }
  }
};

// In Fortran order, taps are read along the last axis. They are still summed along x first, which keeps the bits.
template <int K, int Dim, class T, class V>
WARP_INLINE void read_along_last_axis(const Runs<T, 1, false, V>& source, V (&patch)[tap_count<K, Dim>]) {
  for_each_tap<K, Dim - 1>([&](const Tap& tap) WARP_LAMBDA {
    V run[K];
    gather<K>(source.step(source.step(source.plane, 0, tap.along[0]), 1, tap.along[1]), source.offsets, run);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) patch[k * tap_count<K, Dim - 1> + tap.number] = run[k];
  });
}

template <class Real, int Dim, class F, int Order>
class Evaluator {
  using V = Vector<Real>;
  static constexpr int K = F::taps, kTaps = tap_count<K, Dim>, kPartials = partial_count<Dim, Order>;
  static constexpr bool kIsPicture = Dim == 2 && Order == 0 && !F::spline;
  static constexpr int kPatchChannels = kTaps > 64 ? 1 : kGroup;  // so that a patch fits in the cache
  // Otherwise all vectors go the way of the edge, unless there is a loop for their type.
  static constexpr bool kSortsInside = Order == 0 || (Order == 1 && Dim > 1);

 public:
  // `upcoming` is the array that the caller reads or writes after each evaluation.
  Evaluator(const Job& job, const Array& upcoming)
      : job(job), upcoming(upcoming), element_size(size_of(job.image.type)), upcoming_size(size_of(upcoming.type)),
        interior(job, K), memory(job), reader(job, K, kPatchChannels) {
    interior.allow_overread(job, K, kOverread);
    choose_loops();  // which may allow for a longer overread
    if (!inside && !kSortsInside) interior.exclude_all();
  }

  // Returns whether it takes all of the block.
  bool prepare(const Located<Real>& block) {
    constexpr Vectors if_narrow = has_kinks<F, Order> ? Vectors::off_kinks : Vectors::all;
    constexpr Vectors which = F::wide ? Vectors::on_kinks : if_narrow;
    located = &block;
    return sort_vectors<Dim, which>(interior, K, block, sorted);
  }

  // Fills `kPartials` lines for each of up to kGroup channels.
  void evaluate(const Block& block, Range channels, Line<Real>* lines) const {
    const char* planes = plane(job.image.data + block.batch * job.image.batch * element_size, channels.begin);
    const int count = int(channels.end - channels.begin);
    for (int c = 0; sorted.inside.count && c < count; c += inside_channels) {
      const char* next = upcoming.data + block.offset_in(upcoming, channels.begin + c) * upcoming_size;
      const i64 next_step = block.step_in(upcoming) * upcoming_size;
      if (inside) inside(*this, plane(planes, c), next, next_step, lines + c * kPartials);
      else if constexpr (kSortsInside)
        inside_by_patches(plane(planes, c), at_most(count - c, inside_channels), next, next_step,
                          lines + c * kPartials);
    }
    for (int line = 0; sorted.outside.count && line < count * kPartials; ++line) {
      const V blank = Order == 0 ? splat<V>(fill_of(job, channels.begin + line).value) : V{};
      for (const int i : sorted.outside) store(&lines[line][i], blank);
    }
    if (sorted.edge.count) (this->*edge_loop)(job, planes, channels, lines);
  }

 private:
  const Job& job;
  const Array& upcoming;
  const int element_size, upcoming_size;
  Interior interior;
  const MemoryOrder memory;
  const PatchReader<Real> reader;
  const Located<Real>* located = nullptr;
  Sorted sorted;
  void (*inside)(const Evaluator&, const char* plane, const char* next, i64 next_step, Line<Real>*) = nullptr;
  int inside_channels = kPatchChannels;
  int last_window = 0;  // the last offset from which one can be read in whole words
  void (Evaluator::*edge_loop)(const Job&, const char* planes, Range, Line<Real>*) const = &Evaluator::edge_by_patches;

  const char* plane(const char* first, i64 channel) const { return first + channel * job.image.channel * element_size; }

  template <bool ByAlpha, class Source>
  static WARP_INLINE auto sum(const Source& source, const Weights<V, F, Order> (&weights)[Dim]) {
    if constexpr (ByAlpha) return interpolate_by_alpha(source, weights);
    else return interpolate(source, weights);
  }

  template <int C>
  static WARP_INLINE void keep(const Partials<V, C, Dim, Order>& result, int i, Line<Real>* lines) {
    WARP_UNROLL
    for (int line = 0; line < C * kPartials; ++line)
      store(&lines[line][i], result.of[line / kPartials][line % kPartials]);
  }

  template <class T, int C, Next Neighbour, bool ByAlpha>
  static void inside_loop(const Evaluator& self, const char* plane, const char* next, i64 next_step,
                          Line<Real>* __restrict lines) {
    constexpr bool along_x = Neighbour == Next::along_x;
    const i64(&stride)[kMaxDims] = self.job.image.stride;
    Runs<T, C, along_x, V> source{reinterpret_cast<const T*>(plane), nullptr, {stride[0], stride[1], stride[2]}};
    const MemoryOrder memory = self.memory;
    const i64 rows_ahead = rows_to_prefetch(self.job);
    constexpr int lanes = Lane<V>::count, pixel_bytes = C * sizeof(T);
    const Located<Real>& located = *self.located;
    for (const int i : self.sorted.inside) {
      Weights<V, F, Order> weights[Dim];
      interior_weights_at(located, i, weights);
      source.offsets = &self.sorted.offset[i];
      prefetch_taps<Dim, K, lanes, pixel_bytes>([&](int l) WARP_LAMBDA { return source.plane + source.offsets[l]; },
                                                along_x ? source.stride : memory.stride, rows_ahead);
      prefetch<lanes * pixel_bytes>(next + i * next_step);
      if constexpr (Neighbour == Next::along_last_axis) {
        V patch[kTaps];
        read_along_last_axis<K, Dim>(source, patch);
        const auto value = [&](int tap) WARP_LAMBDA { return patch[tap]; };
        keep(interpolate(TapsByNumber<V, K, decltype(source)::finite, decltype(value)>{value}, weights), i, lines);
      } else {
        keep(sum<ByAlpha>(source, weights), i, lines);
      }
    }
  }

  // The small images of a network are mostly edge. For them, one loop does all that edge_by_patches does.
  // It is shorter still where the padding of every axis is `Known`.
  template <class T, int C, Padding... Known>
  void windowed_edge_loop(const Job& __restrict job, const char* planes, Range channels,
                          Line<Real>* __restrict lines) const {
    if ((!has_padding<Dim>(job, Known) || ...)) __builtin_unreachable();
    using Windows = WindowedEdge<T, C, Real, Dim, F, Order>;
    for (const int i : sorted.edge) {
      const Windows edge(job, *located, i);
      if (C > 1 && any(edge.furthest > last_window)) {
        vector_by_patches(job, planes, channels, i, lines);
        continue;
      }
      for (int c = 0; c < length(channels); c += C) {
        typename Windows::Taps taps{edge, reinterpret_cast<const T*>(planes) + c * job.image.channel, {}};
        WARP_UNROLL
        for (int k = 0; k < C; ++k) taps.fill[k] = splat<V>(fill_of(job, channels.begin + c + k).value);
        auto result = interpolate(taps, edge.stencil.weights);
        apply_blanks(job, edge.stencil, channels.begin + c, result);
        keep(result, i, lines + c * kPartials);
      }
    }
  }

  WARP_OUT_OF_LINE void inside_by_patches(const char* planes, int channels, const char* next, i64 next_step,
                                          Line<Real>* lines) const {
    const MemoryOrder bytes(job, element_size);
    const i64 rows_ahead = rows_to_prefetch(job);
    const int lanes_apart = at_least(64 / int(at_least<i64>(at_most<i64>(__builtin_llabs(bytes.stride[0]), 64), 8)), 1);
    V patch[patch_size(kTaps, kPatchChannels)];
    for (const int i : sorted.inside) {
      const int* offsets = &sorted.offset[i];
      for (int l = 0; l < Lane<V>::count; l += lanes_apart) {
        const auto first_tap = [&](int) WARP_LAMBDA { return planes + i64(offsets[l]) * element_size; };
        prefetch_taps<Dim, K, 1, 1>(first_tap, bytes.stride, rows_ahead);
        prefetch<1>(next + (i + l) * next_step);
      }
      Weights<V, F, Order> weights[Dim];
      interior_weights_at(*located, i, weights);
      sum_patch(reader.read_inside(planes, channels, offsets, patch), channels, weights, i, lines);
    }
  }

  void edge_by_patches(const Job& job, const char* planes, Range channels, Line<Real>* lines) const {
    for (const int i : sorted.edge) vector_by_patches(job, planes, channels, i, lines);
  }

  void vector_by_patches(const Job& job, const char* planes, Range channels, int i, Line<Real>* lines) const {
    V patch[patch_size(kTaps, kPatchChannels)];
    const int count = int(length(channels));
    const Edge<Real, Dim, F, Order> edge(job, *located, i);
    for (int c = 0; c < count && !edge.all_blank(); c += kPatchChannels) {
      const Range part{channels.begin + c, at_most(channels.begin + c + kPatchChannels, channels.end)};
      const PatchView<V> taps = reader.read_edge(plane(planes, c), part, edge.taps, edge.furthest, patch);
      sum_patch(taps, int(length(part)), edge.stencil.weights, i, lines + c * kPartials);
    }
    for (int line = 0; any(edge.stencil.blank) && line < count * kPartials; ++line) {
      const V blank = blank_result(job, edge.stencil, channels.begin + line / kPartials);
      store(&lines[line][i], select(edge.stencil.blank, blank, load<V>(&lines[line][i])));
    }
  }

  WARP_OUT_OF_LINE void sum_patch(PatchView<V> patch, int channels,
                                  const Weights<V, F, Order> (&__restrict weights)[Dim], int i,
                                  Line<Real>* __restrict lines) const {
    if constexpr (kIsPicture) {
      const auto by_alpha = [&]<int C>(Constant<C>) {
        keep(sum<true>(PatchSource<V, C, K>{patch}, weights), i, lines);
      };
      if (job.alpha_weighted && with_constant<2, 4>(channels, by_alpha)) return;
    }
    for (int c = 0; c < channels; ++c)
      keep(sum<false>(PatchSource<V, 1, K>{patch.from_channel(c)}, weights), i, lines + c * kPartials);
  }

  template <class T, int C, Next Neighbour = Next::along_x, bool ByAlpha = false>
  void use_inside() {
    inside = inside_loop<T, C, Neighbour, ByAlpha>;
    inside_channels = C;
  }

  template <class T>
  void use_windows() {
    edge_loop = &Evaluator::windowed_edge_loop<T, 1>;
    if constexpr (same_type<T, float> && K == 2 && Dim == 2) {
      if (has_padding<Dim>(job, Padding::zeros)) edge_loop = &Evaluator::windowed_edge_loop<T, 1, Padding::zeros>;
      if (has_padding<Dim>(job, Padding::border)) edge_loop = &Evaluator::windowed_edge_loop<T, 1, Padding::border>;
    }
  }

  template <class T, int C>
  void use_whole_pixels() {
    use_inside<T, C>();
    if constexpr (K == 2) {  // with more taps, patches are as quick
      if (!has_windows(job, K, C)) return;
      edge_loop = &Evaluator::windowed_edge_loop<T, C>;
      last_window = last_offset_to_overread(job, 1, K * C * sizeof(T) + kOverread);
    }
  }

  template <class T>
  void choose_loops_for() {
    const i64 step = job.image.stride[0];
    const bool interleaved = job.image.channel == 1, adjacent = interleaved && step == job.channels;
    // The values of four float channels or more are for channels/.
    constexpr bool takes_four = !same_type<T, float> || Order > 0;
    if constexpr (kIsPicture && (same_type<T, unsigned char> || (K < 6 && sizeof(T) <= 4))) {
      if constexpr (K < 6 && sizeof(T) == 1) {
        if (adjacent && step == 4 && job.alpha_weighted) return use_inside<T, 4, Next::along_x, true>();
      }
      if (adjacent && !job.alpha_weighted) {
        if constexpr (K < 6) {
          if (step == 2) return use_whole_pixels<T, 2>();
        }
        if (step == 3) return use_whole_pixels<T, 3>();
        if constexpr (takes_four) {
          if (step == 4) return use_whole_pixels<T, 4>();
        }
      }
    }
    if (job.alpha_weighted) return;
    if constexpr (Order < 2 && !F::spline &&
                  (K == 2 ? Dim == 2 || same_type<T, Real>
                          : (same_type<T, float> && kTaps < 32) || (kIsPicture && K == 4))) {
      if (has_windows(job, kWindow<K, T>)) use_windows<T>();
    }
    if constexpr (same_type<T, double> ? K == 2 || (kIsPicture && K == 4) : same_type<T, float> || K < 6) {
      if (step == 1) return use_inside<T, 1>();
    }
    if constexpr (Order == 0 && (K == 2 || (Dim == 3 && K == 4 && sizeof(T) <= 4 && !F::spline))) {
      if (job.image.stride[Dim - 1] == 1) return use_inside<T, 1, Next::along_last_axis>();
    }
    if constexpr (same_type<T, float> && K == 2 && Order == 1 && Dim == 2) {
      if (adjacent && step == 2) return use_whole_pixels<T, 2>();
      if (adjacent && step == 3) return use_whole_pixels<T, 3>();
    }
    if constexpr (same_type<T, float> && K == 2 && Order < 2) {
      if (adjacent && step == Dim) return use_inside<T, Dim>();  // a field
    }
    if constexpr (same_type<T, float> && Order == 1 && !F::spline && (K < 4 || (K == 4 && Dim == 2))) {
      if (!interleaved || job.channels < kGroup) return;
      use_inside<T, kGroup, Next::none>();  // of which the last group may run on into the next pixel
      interior.allow_overread(job, K, kGroup * sizeof(T));
    }
  }

  // Each loop named here is compiled for every instruction set, so there are only those that most work needs.
  // The rest goes by patches, which takes any type and gives the same bits.
  void choose_loops() {
    with_type(job.image.type, [&]<class T>(Tag<T>) {
      constexpr bool for_values = same_type<T, Real> || (same_type<Real, float> && is_common_pixel<T> && !F::spline);
      constexpr bool for_derivatives = same_type<T, Real> && (same_type<T, float> ? K < 5 : K == 2 && Order == 1);
      if constexpr (Dim > 1 && (Order == 0 ? for_values : for_derivatives)) choose_loops_for<T>();
    });
  }
};

}  // namespace warp::WARP_TARGET
