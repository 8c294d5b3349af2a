// The adjoint of sampling: adds the cotangent, weighted as in the forward pass, to `image`.
// With order 1 it is the adjoint of the derivative along direction 0.
//
// Each call owns some channels and a slab of the image, and adds in the order of the points, those on kinks after the
// rest of their block. So there is no race and no private copy of the image, and the bits do not depend on how the work
// was shared out.
#include "centres.h"
#include "channels/packed.h"
#include "edge.h"
#include "interior.h"

namespace warp::WARP_TARGET {
namespace {

// Adds a vector of points to their taps, once those are weighed. This is the same for all filters of K taps.
template <class Real, int Dim, int K>
class TapAdder {
  using V = Vector<Real>;
  using Longs = Vector<i64>;
  static constexpr int kTaps = tap_count<K, Dim>, kCount = Lane<V>::count;
  static constexpr bool kIsWide = K == 3;  // then most weights are zero
  static constexpr bool kAddsFewChannels = same_type<Real, float> && Dim > 1 && !kIsWide && kTaps <= 16;

 public:
  static constexpr int kGroup = 8;
  const Job& job;
  const bool along_channels;  // channels-last: vectors run along them, one point at a time
  Line<Real> cotangent[kGroup];
  alignas(64) Real weight[kTaps][kCount];
  const Scratch<Real> nowhere;  // a pixel for each tap, that takes its terms of weight zero

  explicit TapAdder(const Job& job)
      : job(job), along_channels(job.image.channel == 1 && job.cotangent.channel == 1 &&
                                 job.cotangent.type == job.real && job.channels >= (kAddsFewChannels ? 2 : kCount)),
        nowhere(kAddsFewChannels && along_channels ? kTaps * job.channels : 0) {
    if (nowhere.data()) __builtin_memset(nowhere.data(), 0, kTaps * job.channels * sizeof(Real));
  }

  // Where tap t of lane l lies: `offset(t, l)` past `start(plane, t)`. Inside, no lane is skipped.
  struct InsideTaps {
    const int* first;
    const i64* step;
    WARP_INLINE Real* start(Real* plane, int tap) const { return plane + step[tap]; }
    WARP_INLINE i64 offset(int, int l) const { return first[l]; }
    WARP_INLINE Longs offsets(int, int l) const { return convert<Longs>(load<Int<Longs>>(first + l)); }
    static WARP_INLINE void for_each(unsigned lanes, auto visit) {
      for (int l = 0, count = __builtin_ctz(~lanes); l < count; ++l) visit(l);
    }
  };
  struct EdgeTaps {
    const EdgeTap<Real>* taps;
    WARP_INLINE Real* start(Real* plane, int) const { return plane; }
    WARP_INLINE i64 offset(int tap, int l) const { return taps[tap].offset[l]; }
    WARP_INLINE Longs offsets(int tap, int l) const { return load<Longs>(taps[tap].offset + l); }
    static WARP_INLINE void for_each(unsigned lanes, auto visit) { for_each_lane(lanes, visit); }
  };

  // Which lanes have their k-th slice of taps outside the slab.
  struct Foreign {
    Mask<V> slice[K], some{}, all = ~Mask<V>{};

    template <class IndexOf>
    WARP_INLINE Foreign(Range slab, IndexOf index_of) {
      WARP_UNROLL
      for (int k = 0; k < K; ++k) {
        slice[k] = (index_of(k) < int(slab.begin)) | (index_of(k) >= int(slab.end));
        some |= slice[k];
        all &= slice[k];
      }
    }
  };

  WARP_INLINE void drop(int tap, Mask<V> lanes) { store(weight[tap], select(lanes, V{}, load<V>(weight[tap]))); }

  // `lanes` has a bit for each point that adds anything.
  template <class Taps>
  WARP_INLINE void add(const Block& block, int i, unsigned lanes, Range group, Real* planes, const Foreign& foreign,
                       Taps taps) {
    if (any(foreign.some)) {
      for (int tap = 0; tap < kTaps; ++tap) drop(tap, foreign.slice[tap / (kTaps / K)]);
    } else if (!kIsWide && !along_channels) {
      if constexpr (K == 1 && same_type<Taps, InsideTaps>) {
        const Int<V> along = load<Int<V>>(taps.first) - taps.first[0];
        if (!any(along != lane_numbers<Int<V>>())) return add_run(i, group, planes + taps.first[0]);
      }
      return add_every_tap(i, lanes, group, planes, taps);
    }
    if constexpr (kAddsFewChannels) {
      if (along_channels && job.channels < 8 * kCount) return add_along_channels(block, i, lanes, planes, taps);
    }
    add_where_weighted(block, i, lanes, group, planes, taps);
  }

 private:
  // To neighbouring pixels, one for each point.
  WARP_INLINE void add_run(int i, Range group, Real* first) {
    const V weights = load<V>(weight[0]);
    for (int c = 0; c < length(group); ++c, first += job.image.channel)
      store(first, load<V>(first) + weigh(weights, load<V>(&cotangent[c][i])));
  }

  // Adding a zero is quicker than a branch, but only for the thread that owns the pixel.
  template <class Taps>
  WARP_INLINE void add_every_tap(int i, unsigned lanes, Range group, Real* planes, Taps taps) {
    for (int c = 0; c < group.end - group.begin; ++c) {
      Real* plane = planes + c * job.image.channel;
      prefetch_taps<Dim, K, kCount, sizeof(Real)>([&](int l) WARP_LAMBDA { return plane + taps.offset(0, l); },
                                                  job.image.stride);
      alignas(64) Real term[kTaps][kCount];
#pragma GCC unroll 8
      for (int tap = 0; tap < kTaps; ++tap) store(term[tap], weigh(load<V>(weight[tap]), load<V>(&cotangent[c][i])));
      add_terms(plane, term, lanes, taps);
    }
  }

  // Out of line, so that each tap's start has a register.
  template <class Taps>
  static WARP_OUT_OF_LINE void add_terms(Real* plane, const Real (&term)[kTaps][kCount], unsigned lanes, Taps taps) {
    Real* start[kTaps];
#pragma GCC unroll 8
    for (int tap = 0; tap < kTaps; ++tap) {
      start[tap] = taps.start(plane, tap);
      if constexpr (same_type<Taps, InsideTaps>) asm("" : "+r"(start[tap]));  // or GCC adds the step for each lane
    }
    Taps::for_each(lanes, [&](int l) WARP_LAMBDA {
#pragma GCC unroll 8
      for (int tap = 0; tap < kTaps; ++tap) start[tap][taps.offset(tap, l)] += term[tap][l];
    });
  }

  template <class Taps>
  WARP_INLINE void add_along_channels(const Block& block, int i, unsigned lanes, Real* image, Taps taps) {
    Real* pixel[kTaps][kCount];
#pragma GCC unroll 4
    for (int tap = 0; tap < kTaps; ++tap) {
      WARP_UNROLL
      for (int l = 0; l < kCount; l += Lane<Longs>::count) {
        const Longs own = taps.offsets(tap, l) * i64(sizeof(Real)) + i64(taps.start(image, tap));
        const auto weighs = load<Vector<Real, Lane<Longs>::count>>(weight[tap] + l) != 0;
        store(pixel[tap] + l, select(weighs, own, Longs{} + i64(nowhere.data() + tap * job.channels)));
      }
    }
    const i64 step = block.step_in(job.cotangent);
    add_pixels(pixel, lanes, reinterpret_cast<Real*>(job.cotangent.data) + block.offset_in(job.cotangent) + i * step,
               step);
  }

  // In parts of `Width` channels from the `first` on, and then in narrower ones. Parts that overlapped would be slow to
  // load again.
  template <int Width = kCount>
  WARP_OUT_OF_LINE void add_pixels(Real* const (&pixel)[kTaps][kCount], unsigned lanes, const Real* from, i64 step,
                                   i64 first = 0) const {
    using Part = std::conditional_t<Width == 1, Real, Vector<Real, Width>>;
    const i64 channels = job.channels;
    for (; first + Width <= channels; first += Width) {
      for_each_lane(lanes, [&](i64 l) WARP_LAMBDA {
        const Part factor = load<Part>(from + l * step + first);
#pragma GCC unroll 16
        for (int tap = 0; tap < kTaps; ++tap)
          store(pixel[tap][l] + first, load<Part>(pixel[tap][l] + first) + weight[tap][l] * factor);
      });
    }
    if constexpr (Width > 1) {
      if (first < channels) add_pixels<Width / 2>(pixel, lanes, from, step, first);
    }
  }

  template <class Taps>
  WARP_OUT_OF_LINE void add_where_weighted(const Block& block, int i, unsigned lanes, Range group, Real* planes,
                                           Taps taps) {
    const int channels = int(length(group));
    const i64 channel = job.image.channel, point_step = block.step_in(job.cotangent);
    const i64 first_point = block.offset_in(job.cotangent, group.begin) + i * point_step;
    Taps::for_each(lanes, [&](int l) WARP_LAMBDA {
      const i64 point = first_point + l * point_step;
      for (int tap = 0; tap < kTaps; ++tap) {
        const Real w = weight[tap][l];
        if (w == 0) continue;
        Real* pixel = taps.start(planes, tap) + taps.offset(tap, l);
        if (along_channels) add_scaled(pixel, reinterpret_cast<const Real*>(job.cotangent.data) + point, w, channels);
        else
          for (int c = 0; c < channels; ++c) pixel[c * channel] += w * cotangent[c][i + l];
      }
    });
  }

  static WARP_INLINE void add_scaled(Real* to, const Real* from, Real factor, int count) {
    int c = 0;
    for (; c + kCount <= count; c += kCount) store(to + c, load<V>(to + c) + factor * load<V>(from + c));
    for (; c < count; ++c) to[c] += factor * from[c];
  }
};

template <class Real, int Dim, class F, int Order>
class Scatterer {
  using V = Vector<Real>;
  static constexpr int K = F::taps, kTaps = tap_count<K, Dim>, kCount = Lane<V>::count;

 public:
  Scatterer(const Job& job, Range slab) : job(job), slab(slab), interior(job, K), steps(job.image), adder(job) {}

  void run(const Block& block, const Located<Real>& located) {
    sort_vectors<Dim, F::wide ? Vectors::on_kinks : Vectors::all>(interior, K, located, sorted);
    if (sorted.inside.count + sorted.edge.count == 0) return;
    if constexpr (Order == 1) read_direction(job, block, 0, direction);
    const i64 group_size = adder.along_channels ? job.channels : Adder::kGroup;
    for (i64 c = 0; c < job.channels; c += group_size) {
      const Range group{c, at_most(c + group_size, job.channels)};
      if (!adder.along_channels) read(job.cotangent, block, group, adder.cotangent);
      Real* planes = reinterpret_cast<Real*>(job.image.data) + block.batch * job.image.batch + c * job.image.channel;
      const short *inside = sorted.inside.begin(), *edge = sorted.edge.begin();
      for (;; add_edge(block, located, *edge++, group, planes)) {
        const int until = edge == sorted.edge.end() ? kBlock : *edge;
        while (inside != sorted.inside.end() && *inside < until) add_inside(block, located, *inside++, group, planes);
        if (until == kBlock) break;
      }
    }
  }

 private:
  using Adder = TapAdder<Real, Dim, K>;
  using Foreign = typename Adder::Foreign;

  const Job& job;
  const Range slab;
  const Interior interior;
  const TapSteps<K, Dim> steps;
  Adder adder;
  Sorted sorted;
  Line<Real> direction[Dim];

  WARP_INLINE void tap_weights(const Weights<V, F, Order> (&weights)[Dim], const Located<Real>& located, int i) {
    V along[Dim];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      along[a] = Order == 1 ? load<V>(&direction[a][i]) : V{};
      // A point with no direction adds nothing, which leaves it to the other stencil.
      if constexpr (F::wide) along[a] = select(located.template on_kink<Dim>(i), along[a], V{});
      else if constexpr (has_kinks<F, Order>) along[a] = select(located.template on_kink<Dim>(i), V{}, along[a]);
    }
    for_each_tap<K, Dim>([&](const Tap& tap)
                             WARP_LAMBDA { store(adder.weight[tap.number], tap_weight<Order>(weights, tap, along)); });
  }

  WARP_INLINE void add_inside(const Block& block, const Located<Real>& located, int i, Range group, Real* planes) {
    const Int<V> first = load<Int<V>>(&located.cell[Dim - 1][i]) - taps_below<K>;
    const Foreign foreign(slab, [&](int k) WARP_LAMBDA { return first + k; });
    if (!any(!foreign.all)) return;
    Weights<V, F, Order> weights[Dim];
    interior_weights_at(located, i, weights);
    tap_weights(weights, located, i);
    const typename Adder::InsideTaps taps{&sorted.offset[i], steps.to};
    adder.add(block, i, block.lanes_at(i, kCount), group, planes, foreign, taps);
  }

  void add_edge(const Block& block, const Located<Real>& located, int i, Range group, Real* planes) {
    const Edge<Real, Dim, F, Order> edge(job, located, i);
    const Foreign foreign(slab, [&](int k) WARP_LAMBDA { return edge.stencil.index[Dim - 1][k]; });
    const unsigned lanes = block.lanes_at(i, kCount) & ~lane_bits(foreign.all | edge.stencil.blank);
    if (!lanes) return;
    tap_weights(edge.stencil.weights, located, i);
    for (int tap = 0; tap < kTaps; ++tap) adder.drop(tap, load<Mask<V>>(edge.taps[tap].filled));
    const typename Adder::EdgeTaps taps{edge.taps};
    adder.add(block, i, lanes, group, planes, foreign, taps);
  }
};

template <class Real, int Dim, class F, int Order>
class ScatterStage final : public Stage<Real> {
 public:
  ScatterStage(const Job& job, Range slab) : narrow(job, slab), wide(job, slab) {}

  void run(const Block& block, const Located<Real>& located) override {
    narrow.run(block, located);
    if constexpr (has_kinks<F, Order>) wide.run(block, located);
  }

 private:
  Scatterer<Real, Dim, F, Order> narrow;
  Scatterer<Real, Dim, Anywhere<F, Order>, Order> wide;
};

// Null where there is nothing to add. The stage refers to `job`.
template <class Real>
OwnedStage<Real> make_stage(const Job& job, Range slab, Mode mode) {
  OwnedStage<Real> stage;
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    with_filter(mode, [&]<class F>(F) {
      if constexpr (!F::differentiable) refuse_mode();
      else if (job.order == 0) stage.reset(new ScatterStage<Real, Dim, F, 0>(job, slab));
      else if constexpr (F::taps > 1) stage.reset(new ScatterStage<Real, Dim, F, 1>(job, slab));
    });
  });
  return stage;
}

template <class Real>
OwnedStage<Real> make_stage(const Job& job, Range slab) {
  OwnedStage<Real> stage = make_stage<Real>(job, slab, job.mode);
  if (job.order > 0 || job.mode == Mode::nearest || job.mode == Mode::bspline) return stage;
  return with_stage_for_centres(job, std::move(stage),
                                [&job, slab] { return make_stage<Real>(job, slab, Mode::nearest); });
}

// A job that has only some of the channels.
Job with_channels(Job job, Range channels) {
  job.image.data += channels.begin * job.image.channel * size_of(job.image.type);
  job.cotangent.data += channels.begin * job.cotangent.channel * size_of(job.cotangent.type);
  job.channels = length(channels);
  return job;
}

template <class Real>
class OwnChannels final : public Stage<Real> {
 public:
  OwnChannels(const Job& own, Range slab) : job(own), stage(make_stage<Real>(job, slab)) {}

  void run(const Block& block, const Located<Real>& located) override {
    if (stage) stage->run(block, located);
  }

 private:
  const Job job;
  const OwnedStage<Real> stage;
};

// Gives the scatterer each block as a job of its own, in which the channels of both arrays lie side by side.
class AcrossChannels final : public Stage<float> {
 public:
  AcrossChannels(const Job& own, Range slab)
      : image(own, slab, PackedImage::Use::add), cotangent(own.cotangent, own.channels), job(image.job) {
    if (image.is_copy() && own.mode != Mode::bspline) in_planes.reset(new OwnChannels<float>(own, slab));
    job.image.batch = 0;
    job.cotangent = cotangent.as_array();
    if (image.is_copy() && cotangent.is_copy()) job.channels = image.width;  // the spare ones take what comes
    stage = make_stage<float>(job, slab);
  }

  void run(const Block& block, const Located<float>& located) override {
    if (in_planes && !image.holds(block.batch) && seems_one_run(located)) {
      image.note_additions_in_place(block.batch);
      return in_planes->run(block, located);
    }
    job.image.data = reinterpret_cast<char*>(image.pixels(block.batch));
    job.cotangent.data = reinterpret_cast<char*>(cotangent.read(block));
    stage->run(Block{0, 0, {}, block.count, 0}, located);
  }

 private:
  PackedImage image;
  PackedPoints cotangent;
  Job job;
  OwnedStage<float> stage, in_planes;

  // Points on the centres of neighbouring pixels are added quicker in their planes.
  bool seems_one_run(const Located<float>& located) const {
    const int last = located.count - 1;
    i64 apart = 0;
    for (int a = 0; a < job.ndim; ++a) apart += (i64(located.cell[a][last]) - located.cell[a][0]) * job.image.stride[a];
    return apart == last * image.width && located.on_centres(job.ndim);
  }
};

// The channels from which a scatter repays its copies. The more taps, the fewer.
int fewest_to_pack(const Job& job) {
  if (job.ndim == 1) return 2 * kLanes;
  if (job.mode == Mode::nearest) return 6;
  if (job.mode == Mode::linear) return 3;
  return job.ndim == 2 ? 2 : kLanes;
}

template <class Real>
OwnedStage<Real> make_adder(const Job& job, const Share& share) {
  const Job own = with_channels(job, share.channels);
  if constexpr (same_type<Real, float>) {
    if (own.order == 0 && own.channels >= fewest_to_pack(own) && suits_packing(own, own.cotangent, share.blocks))
      return OwnedStage<Real>(new AcrossChannels(own, share.slab));
  }
  return OwnedStage<Real>(new OwnChannels<Real>(own, share.slab));
}

// An image that is cleared only when its turn comes is still in the cache for the additions.
template <class Real>
class ClearsFirst final : public Stage<Real> {
 public:
  ClearsFirst(const Job& job, const Share& share)
      : images(job.image), bytes(share.cleared), adder(make_adder<Real>(job, share)) {}

  void run(const Block& block, const Located<Real>& located) override {
    Real* image = reinterpret_cast<Real*>(images.data) + block.batch * images.batch;
    if (image != latest) __builtin_memset(image, 0, bytes);
    latest = image;
    adder->run(block, located);
  }

 private:
  const Array images;
  const i64 bytes;
  const OwnedStage<Real> adder;
  const Real* latest = nullptr;
};

}  // namespace

template <class Real>
OwnedStage<Real> make_scatterer(const Job& job, const Share& share) {
  return share.cleared ? OwnedStage<Real>(new ClearsFirst<Real>(job, share)) : make_adder<Real>(job, share);
}

template OwnedStage<float> make_scatterer(const Job&, const Share&);
template OwnedStage<double> make_scatterer(const Job&, const Share&);

void scatter(const Job& job, const Share& share) {
  if (job.real == Type::f32) run_stages<float>(job, share, nullptr, make_scatterer<float>(job, share).get());
  else run_stages<double>(job, share, nullptr, make_scatterer<double>(job, share).get());
}

}  // namespace warp::WARP_TARGET
