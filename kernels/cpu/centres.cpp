#include "centres.h"

#include "interior.h"

namespace warp::WARP_TARGET {
namespace {

using Offsets = Int<Floats>;

// One tap of a vector of points, in the slope along one axis.
struct Arm {
  Floats weight;
  Mask<Floats> filled;
  int offset[kLanes];
  int run;  // where the pixels that count follow each other in a plane, the offset of lane 0. Otherwise -1
};

// The taps in line with each point's centre, without those that weigh nothing in any lane.
template <int Dim, int K>
struct Cross {
  Arm arms[Dim][K];
  int count[Dim];
};

// Adds the terms of `C` channels from `first` on, but for the `skipped` ones.
template <int C, int Dim, int K>
WARP_INLINE void add_channels(const Job& job, const Cross<Dim, K>& cross, const float* planes, i64 first, int skipped,
                              const Line<float>* cotangent, int i, Floats (&sum)[Dim]) {
  const i64 step = job.image.channel;
  const float* const plane = planes + first * step;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    Floats slope[C] = {};
    for (const Arm *arm = cross.arms[a], *end = arm + cross.count[a]; arm != end; ++arm) {
      Floats value[C];
      if (arm->run >= 0) {
        WARP_UNROLL
        for (int c = 0; c < C; ++c) value[c] = load<Floats>(plane + c * step + arm->run);
      } else {
        if (C == 1 || step == 1) gather<C>(plane, arm->offset, value);
        else
          for (int c = 0; c < C; ++c) gather<1>(plane + c * step, arm->offset, value + c);
        if (any(arm->filled)) {
          WARP_UNROLL
          for (int c = 0; c < C; ++c)
            value[c] = select(arm->filled, splat<Floats>(fill_of(job, first + c).value), value[c]);
        }
      }
      WARP_UNROLL
      for (int c = 0; c < C; ++c) slope[c] += weigh(arm->weight, value[c]);
    }
    WARP_UNROLL
    for (int c = 0; c < C; ++c)
      if (c >= skipped) sum[a] += slope[c] * load<Floats>(&cotangent[c - skipped][i]);
  }
}

template <int Dim, class F>
class CentredDeriver final : public Stage<float> {
  static constexpr int K = F::taps, kCentre = taps_below<K>;
  static constexpr int kGroup = 16;  // channels that share a Cross

 public:
  explicit CentredDeriver(const Job& job)
      : job(job), interior(job, K), last_run(last_offset_to_overread(job, 1, (kLanes - 1) * sizeof(float))) {}

  void run(const Block& block, const Located<float>& located) override {
    const float* planes = reinterpret_cast<const float*>(job.image.data) + block.batch * job.image.batch;
    for (i64 c = 0; c < job.channels; c += kGroup) {
      const Range group{c, at_most(c + kGroup, job.channels)};
      read(job.cotangent, block, group, cotangent);
      for (int i = 0; i < block.count; i += kLanes) {
        find_cross(located, i);
        add_group(planes, group, i);
      }
    }
    write(job.out, block, {0, Dim}, gradient);
  }

 private:
  const Job& job;
  const Interior interior;
  const int last_run;
  Cross<Dim, K> cross;
  Line<float> cotangent[kGroup], gradient[Dim];

  // `expected` is lane 0's offset, were there no padding.
  WARP_INLINE void add_arm(int a, Floats weight, Offsets offsets, Mask<Floats> filled, i64 expected) {
    Arm& arm = cross.arms[a][cross.count[a]++];
    arm.weight = weight;
    arm.filled = filled;
    store(arm.offset, offsets);
    const Mask<Floats> astray = filled | (Words(offsets) - unsigned(expected) != lane_numbers<Words>());
    const bool is_run = expected >= 0 && expected <= last_run && !any(astray & (weight != Floats{}));
    arm.run = is_run ? int(expected) : -1;
  }

  WARP_INLINE void find_cross(const Located<float>& located, int i) {
    Offsets corner;
    if (any(first_taps<Dim>(interior, kCentre, located, i, corner))) return find_edge_cross(located, i);
    const auto weights = interior_weights<F, 1>(Floats{});
    Offsets centre = corner;
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) centre += kCentre * interior.stride[a];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      cross.count[a] = 0;
      WARP_UNROLL
      for (int k = 0; k < K; ++k) {
        const int step = (k - kCentre) * interior.stride[a];
        if (weights.of[1][k][0] != 0) add_arm(a, weights.of[1][k], centre + step, Mask<Floats>{}, centre[0] + step);
      }
    }
  }

  WARP_OUT_OF_LINE void find_edge_cross(const Located<float>& located, int i) {
    Place<Floats> places[Dim];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) places[a] = {load<Offsets>(&located.cell[a][i]), Floats{}};
    Stencil<Floats, Dim, F, 1> stencil;
    make_stencil(job, places, stencil);
    const Tap centre{0, {kCentre, kCentre, kCentre}};
    const i64 first_centre = tap_offset<Offsets>(stencil, job.image, centre)[0];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      cross.count[a] = 0;
      WARP_UNROLL
      for (int k = 0; k < K; ++k) {
        const Floats weight = select(stencil.blank, Floats{}, stencil.weights[a].of[1][k]);
        if (!any(weight != Floats{})) continue;
        Tap tap = centre;
        tap.along[a] = k;
        add_arm(a, weight, tap_offset<Offsets>(stencil, job.image, tap), tap_filled(stencil, tap),
                first_centre + (k - kCentre) * job.image.stride[a]);
      }
    }
  }

  WARP_INLINE void add_group(const float* planes, Range group, int i) {
    Floats sum[Dim];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) sum[a] = group.begin == 0 ? Floats{} : load<Floats>(&gradient[a][i]);
    for (i64 c = group.begin; c < group.end;) {
      const Line<float>* factors = cotangent + (c - group.begin);
      if (job.channels < 4 || c + 1 == group.end) {
        add_channels<1>(job, cross, planes, c++, 0, factors, i, sum);
      } else {
        const i64 first = at_most(c, job.channels - 4);  // a last few overlap those before
        add_channels<4>(job, cross, planes, first, int(c - first), factors, i, sum);
        c += 4;
      }
    }
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a)
      store(&gradient[a][i], sum[a] * (group.end == job.channels ? float(position_scale(job, a)) : 1));
  }
};

}  // namespace

bool suits_centred_deriver(const Job& job) {
  if (job.order != 1 || !present(job.cotangent) || job.image.type != Type::f32) return false;
  return has_short_offsets(job) && with_usual_filter(job, []<int, class>() {});
}

OwnedStage<float> make_centred_deriver(const Job& job) {
  OwnedStage<float> stage;
  with_usual_filter(job, [&]<int Dim, class F>() { stage.reset(new CentredDeriver<Dim, Anywhere<F, 1>>(job)); });
  return stage;
}

}  // namespace warp::WARP_TARGET
