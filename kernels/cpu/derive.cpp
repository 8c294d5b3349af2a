// Derivatives with respect to position, of order 1 or 2. With a cotangent, channels are summed and `out` has a
// component for each axis (reverse mode). Without one, axes are summed along a direction and `out` has the image's
// channels (forward mode). Order 2 first takes the Hessian along direction 0.
//
// With an `image_gradient` this is the whole backward pass, which reads and locates the points once.
#include "centres.h"
#include "channels/channels.h"
#include "evaluate.h"

namespace warp::WARP_TARGET {
namespace {

template <class Real, int Dim, int Order>
class Deriver {
  using V = Vector<Real>;
  static constexpr int kPartials = partial_count<Dim, Order>;

 public:
  explicit Deriver(const Job& job) : job(job), reverse(present(job.cotangent)) {}

  // `evaluate(channels, lines)` gives the partial derivatives of some channels.
  template <class Evaluate>
  WARP_INLINE void run(const Block& block, Evaluate evaluate) {
    for (int which = 0; which < Order - reverse; ++which) read_direction(job, block, which, direction[which]);
    for (i64 c = 0; c < job.channels; c += kGroup) {
      const Range group{c, at_most(c + kGroup, job.channels)};
      evaluate(group, partials);
      if (reverse) sum_channels(block, group);
      else sum_axes(block, group);
    }
    if (reverse) write(job.out, block, {0, Dim}, gradient);
  }

 private:
  const Job& job;
  const bool reverse;
  Line<Real> partials[kGroup * kPartials], direction[Order][Dim], channels[kGroup], gradient[Dim];

  WARP_INLINE void gradient_at(int channel, int i, V (&result)[Dim]) const {
    V partial[kPartials], along[Dim];
    WARP_UNROLL
    for (int p = 0; p < kPartials; ++p) partial[p] = load<V>(&partials[channel * kPartials + p][i]);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) along[a] = Order == 2 ? load<V>(&direction[0][a][i]) : V{};
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) result[a] = gradient_along<Order>(partial, along, a);
  }

  WARP_OUT_OF_LINE void sum_channels(const Block& block, Range group) {
    read(job.cotangent, block, group, channels);
    Real scale[Dim];
    for (int a = 0; a < Dim; ++a) scale[a] = group.end == job.channels ? Real(position_scale(job, a)) : 1;
    for (int i = 0, count = block.count; i < count; i += Lane<V>::count) {
      V sum[Dim], slope[Dim];
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) sum[a] = group.begin == 0 ? V{} : load<V>(&gradient[a][i]);
      for (int c = 0; c < group.end - group.begin; ++c) {
        gradient_at(c, i, slope);
        WARP_UNROLL
        for (int a = 0; a < Dim; ++a) sum[a] += slope[a] * load<V>(&channels[c][i]);
      }
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) store(&gradient[a][i], sum[a] * scale[a]);
    }
  }

  WARP_OUT_OF_LINE void sum_axes(const Block& block, Range group) {
    for (int c = 0; c < group.end - group.begin; ++c) {
      for (int i = 0, count = block.count; i < count; i += Lane<V>::count) {
        V sum{}, slope[Dim];
        gradient_at(c, i, slope);
        WARP_UNROLL
        for (int a = 0; a < Dim; ++a) sum += slope[a] * load<V>(&direction[Order - 1][a][i]);
        store(&channels[c][i], sum);
      }
    }
    write(job.out, block, group, channels);
  }
};

template <class Real, int Dim, class F, int Order>
class DeriveStage final : public Stage<Real> {
 public:
  explicit DeriveStage(const Job& job) : narrow(job, upcoming(job)), wide(job, upcoming(job)), deriver(job) {}

  void run(const Block& block, const Located<Real>& located) override {
    const bool on_kinks = !narrow.prepare(located);
    if (on_kinks) wide.prepare(located);
    deriver.run(block, [&](Range channels, Line<Real>* lines) {
      narrow.evaluate(block, channels, lines);
      if (on_kinks) wide.evaluate(block, channels, lines);
    });
  }

 private:
  Evaluator<Real, Dim, F, Order> narrow;
  Evaluator<Real, Dim, Anywhere<F, Order>, Order> wide;
  Deriver<Real, Dim, Order> deriver;

  static const Array& upcoming(const Job& job) { return present(job.cotangent) ? job.cotangent : job.out; }
};

// Nearest is flat wherever the position is known, whatever the cotangent and the directions hold.
template <class Real>
class FlatStage final : public Stage<Real> {
 public:
  explicit FlatStage(const Job& job) : job(job), components(present(job.cotangent) ? job.ndim : job.channels) {}

  void run(const Block& block, const Located<Real>& located) override {
    const i64 count = at_most<i64>(components, kGroup);
    for (int i = 0; i < block.count; i += located.lanes) {
      Vector<Real> zero_or_nan{};
      for (int a = 0; a < job.ndim; ++a) zero_or_nan += load<Vector<Real>>(&located.fraction[a][i]);
      for (int line = 0; line < count; ++line) store(&lines[line][i], zero_or_nan);
    }
    for (i64 c = 0; c < components; c += kGroup) write(job.out, block, {c, at_most(c + kGroup, components)}, lines);
  }

 private:
  const Job& job;
  const i64 components;
  Line<Real> lines[kGroup];
};

// Whether the result is the gradient of `nearest` in a float32 field, and lies in memory as that does.
bool may_clear(const Job& job) {
  bool is_alike = job.out.batch == job.values.batch && job.out.channel == job.values.channel;
  for (int a = 0; a < kMaxDims; ++a) is_alike &= job.out.stride[a] == job.values.stride[a];
  const bool are_floats = job.values.type == Type::f32 && job.out.type == Type::f32;
  return job.mode == Mode::nearest && present(job.cotangent) && job.form <= Form::scaled && are_floats && is_alike;
}

// Clears a block of such a gradient with no need to locate its points, and returns whether they are plainly known.
bool clear_if_known(const Job& job, const Block& block) {
  const i64 step = block.step_in(job.values), channel = job.values.channel;
  const bool zipped = is_zipped(job, block);
  const i64 length = block.count * step;
  if (!(zipped || step == 1) || length < kLanes) return false;
  Int<Floats> are_finite = ~Int<Floats>{};
  for (int run = 0; run < (zipped ? 1 : job.ndim); ++run) {
    const i64 first = block.offset_in(job.values, zipped && channel < 0 ? job.ndim - 1 : run);
    const float* from = reinterpret_cast<const float*>(job.values.data) + first;
    for_each_group({0, length}, kLanes,
                   [&](i64 i) WARP_LAMBDA { are_finite &= abs(load<Floats>(from + i)) < __builtin_inff(); });
    __builtin_memset(reinterpret_cast<float*>(job.out.data) + first, 0, length * sizeof(float));
  }
  return !any(~are_finite);
}

template <class Real>
OwnedStage<Real> make_deriver(const Job& job, const Share& share) {
  OwnedStage<Real> stage;
  if constexpr (same_type<Real, float>) stage = make_deriver_across_channels(job, share);
  if (stage) return stage;
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    with_constant<1, 2>(job.order, [&]<int Order>(Constant<Order>) {
      with_filter(job.mode, [&]<class F>(F) {
        if constexpr (!F::differentiable) refuse_mode();
        else if constexpr (F::taps == 1) stage.reset(new FlatStage<Real>(job));
        else stage.reset(new DeriveStage<Real, Dim, F, Order>(job));
      });
    });
  });
  return stage;
}

template <class Real>
void derive_blocks(const Job& job, const Share& share) {
  Job adjoint = job;
  adjoint.image = job.image_gradient;
  adjoint.order = 0;
  OwnedStage<Real> deriver = make_deriver<Real>(job, share);
  if constexpr (same_type<Real, float>) {
    if (suits_centred_deriver(job))
      deriver = with_stage_for_centres(job, std::move(deriver), [&] { return make_centred_deriver(job); });
  }
  if (may_clear(job) && !present(adjoint.image)) {
    return for_each_block(job, share.blocks, [&](const Block& block) {
      const Range alone{block.number, block.number + 1};
      if (!clear_if_known(job, block))
        run_stages<Real>(job, {alone, {}, {}, alone, 0, nullptr}, deriver.get(), nullptr);
    });
  }
  const OwnedStage<Real> scatterer = present(adjoint.image) ? make_scatterer<Real>(adjoint, share) : nullptr;
  run_stages(job, share, deriver.get(), scatterer.get());
}

}  // namespace

void derive(const Job& job, const Share& share) {
  if (job.real == Type::f32) derive_blocks<float>(job, share);
  else derive_blocks<double>(job, share);
}

}  // namespace warp::WARP_TARGET
