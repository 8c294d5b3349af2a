// Interpolating a located block, or its derivatives, a few channels at a time.
//
// Three ways to reach memory give the same bits:
//   Runs     inside the image, where a row of taps is one run of memory; for the common types
//   Pixels   anywhere, with any strides; for the common types
//   AnyType  everything else, through a call for each vector, with 64-bit offsets
#pragma once

#include "interior.h"
#include "../core/alpha.h"

namespace warp::WARP_TARGET {

constexpr int kGroup = 4;  // channels at a time

// A Source. `Adjacent` says that a pixel's neighbour follows its last channel directly.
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

// Loads for PaddedSource.
template <class T, class V>
struct Pixels {
  static constexpr int channels = 1;
  using Offset = Int<V>;
  const T* plane;

  Pixels(const Array&, const char* plane) : plane(reinterpret_cast<const T*>(plane)) {}
  WARP_INLINE void operator()(Offset offset, V* pixel) const { gather<1>(plane, Spilled(offset).lane, pixel); }
};

template <int C, class V>
struct AnyType {
  static constexpr int channels = C;
  using Offset = Long<V>;
  const Array& image;
  const char* plane;

  __attribute__((noinline)) void operator()(const Offset& offset, V* pixel) const {
    const i64* offsets = reinterpret_cast<const i64*>(&offset);
    with_type(image.type, [&]<class T>(Tag<T>) {
      for (int c = 0; c < C; ++c)
        for (int l = 0; l < Lane<V>::count; ++l)
          pixel[c][l] = Element<V>(number(reinterpret_cast<const T*>(plane)[c * image.channel + offsets[l]]));
    });
  }
};

template <class Real, int Dim, int K, int Order>
class Evaluator {
  using V = Vector<Real>;
  static constexpr int kPartials = partial_count<Dim, Order>;

 public:
  explicit Evaluator(const Job& job) : job(job), element_size(size_of(job.image.type)), interior(job, K) {
    choose_loops();
    if (inside) interior.allow_overread(job, K);
    else interior.exclude_all();
  }

  void prepare(const Located<Real>& block) {
    located = &block;
    sort_vectors<Dim>(interior, K, block, sorted);
  }

  // Fills `kPartials` lines for each of up to kGroup channels.
  void evaluate(i64 batch, Range channels, Line<Real>* lines) const {
    const char* planes = job.image.data + (batch * job.image.batch + channels.begin * job.image.channel) * element_size;
    const int count = int(channels.end - channels.begin);
    if (inside) {
      for (int c = 0; c < count; c += inside_channels) inside(*this, plane(planes, c), lines + c * kPartials);
    }
    for (const int i : sorted.edge) {
      Stencil<V, Dim, K, Order> stencil;
      stencil_at(job, *located, i, stencil);
      if (!any(!stencil.blank)) {
        for (int line = 0; line < count * kPartials; ++line) store(&lines[line][i], blank_result(job, stencil));
        continue;
      }
      for (int c = 0; c < count; c += edge_channels) edge(job, stencil, plane(planes, c), i, lines + c * kPartials);
    }
  }

 private:
  const Job& job;
  const int element_size;
  Interior interior;
  const Located<Real>* located = nullptr;
  Sorted sorted;
  void (*inside)(const Evaluator&, const char* plane, Line<Real>*) = nullptr;
  void (*edge)(const Job&, const Stencil<V, Dim, K, Order>&, const char* plane, int i, Line<Real>*) = nullptr;
  int inside_channels = 1, edge_channels = 1;

  const char* plane(const char* first, int channel) const { return first + channel * job.image.channel * element_size; }

  template <bool ByAlpha, class Source>
  static WARP_INLINE auto sum(const Source& source, const Weights<V, K, Order> (&weights)[Dim]) {
    if constexpr (ByAlpha) return interpolate_by_alpha(source, weights);
    else return interpolate(source, weights);
  }

  template <int C>
  static WARP_INLINE void keep(const Partials<V, C, Dim, Order>& result, int i, Line<Real>* lines) {
    WARP_UNROLL
    for (int line = 0; line < C * kPartials; ++line) store(&lines[line][i], result.of[line / kPartials][line % kPartials]);
  }

  template <class T, int C, bool Adjacent, bool ByAlpha>
  static void inside_loop(const Evaluator& self, const char* plane, Line<Real>* __restrict lines) {
    const i64(&stride)[kMaxDims] = self.job.image.stride;
    Runs<T, C, Adjacent, V> source{reinterpret_cast<const T*>(plane), nullptr, {stride[0], stride[1], stride[2]}};
    const Mode mode = self.job.mode;
    const Located<Real>& located = *self.located;
    for (const int i : self.sorted.inside) {
      Weights<V, K, Order> weights[Dim];
      interior_weights_at(mode, located, i, weights);
      source.offsets = &self.sorted.offset[i];
      keep(sum<ByAlpha>(source, weights), i, lines);
    }
  }

  template <class Load, bool ByAlpha>
  static void edge_vector(const Job& job, const Stencil<V, Dim, K, Order>& stencil, const char* plane, int i, Line<Real>* lines) {
    const PaddedSource<Load, typename Load::Offset, V, Dim, K, Order> source{{job.image, plane}, stencil, job};
    auto result = sum<ByAlpha>(source, stencil.weights);
    apply_blanks(job, stencil, result);
    keep(result, i, lines);
  }

  template <class T, int C, bool Adjacent = true, bool ByAlpha = false>
  void use_inside() {
    inside = inside_loop<T, C, Adjacent, ByAlpha>;
    inside_channels = C;
  }

  template <class Load, bool ByAlpha = false>
  void use_edge() {
    edge = edge_vector<Load, ByAlpha>;
    edge_channels = Load::channels;
  }

  template <class T>
  void choose_typed_loops() {
    const i64 step = job.image.stride[0];
    const bool interleaved = job.image.channel == 1, adjacent = interleaved && step == job.channels;
    constexpr bool is_picture = Dim == 2 && Order == 0 && sizeof(T) <= 4 && !same_type<T, short>;
    if constexpr (is_picture) {
      if (job.alpha_weighted && adjacent && step == 4) use_inside<T, 4, true, true>();
    }
    if (job.alpha_weighted) return;
    use_edge<Pixels<T, V>>();
    if (step == 1) return use_inside<T, 1>();
    if constexpr (is_picture) {
      if (adjacent && with_constant<3, 4>(step, [&]<int C>(Constant<C>) { use_inside<T, C>(); })) return;
    }
    if constexpr (same_type<T, float> && Order < 2 && Dim > 1) {
      if (interleaved && job.channels % kGroup == 0) return use_inside<T, kGroup, false>();
    }
    use_inside<T, 1, false>();
  }

  // Each loop named here is compiled for every instruction set, so only the ones that real work needs are.
  void choose_loops() {
    use_edge<AnyType<1, V>>();
    if constexpr (Dim == 2 && Order == 0) {
      if (job.alpha_weighted) with_constant<2, 4>(job.channels, [&]<int C>(Constant<C>) { use_edge<AnyType<C, V>, true>(); });
    }
    if (!has_short_offsets(job)) return;
    with_type(job.image.type, [&]<class T>(Tag<T>) {
      constexpr bool is_small_integer = same_type<T, unsigned char> || same_type<T, unsigned short> || same_type<T, short>;
      constexpr bool for_values = same_type<T, Real> || (same_type<Real, float> && is_small_integer);
      constexpr bool for_derivatives = same_type<T, Real> && K > 1 && K < 5 && (same_type<Real, float> || Order == 1);
      if constexpr (Order == 0 ? for_values : for_derivatives) choose_typed_loops<T>();
    });
  }
};

}  // namespace warp::WARP_TARGET
