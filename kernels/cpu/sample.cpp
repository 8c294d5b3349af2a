// The image's values at the job's positions, in the modes that blend.
#include "channels.h"
#include "evaluate.h"
#include "picker.h"
#include "resize/resize.h"

namespace warp::WARP_TARGET {

void pick_whole_positions(const Job&, const Share&);

namespace {

template <class Real, int Dim, class F>
class Sampler final : public Stage<Real> {
 public:
  explicit Sampler(const Job& job) : job(job), evaluator(job, job.out) {}

  void run(const Block& block, const Located<Real>& located) override {
    evaluator.prepare(located);
    for (i64 c = 0; c < job.channels; c += kGroup) {
      const Range group{c, at_most(c + kGroup, job.channels)};
      evaluator.evaluate(block, group, lines);
      write(job.out, block, group, lines);
    }
  }

 private:
  const Job& job;
  Evaluator<Real, Dim, F, 0> evaluator;
  Line<Real> lines[kGroup];
};

template <class Real, class F>
OwnedStage<Real> make_sampler(const Job& job, const Share& share) {
  OwnedStage<Real> stage;
  if constexpr (same_type<Real, float>) stage = make_sampler_across_channels(job, share);
  if (!stage) stage = make_wide_pixel_sampler<Real>(job);
  if (!stage)
    with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { stage.reset(new Sampler<Real, Dim, F>(job)); });
  return stage;
}

// On a pixel's centre, a filter that is no spline gives that pixel.
template <class Real>
void sample_blocks(const Job& job, const Share& share, Stage<Real>& sampler, bool is_spline) {
  [[maybe_unused]] const bool may_pick = !is_spline && job.image.type == job.out.type && holds_fills(job);
  OwnedStage<float> picker;
  Located<Real> located;
  for_each_block_in_bands(job, share.blocks, [&](const Block& block) {
    locate(job, block, {0, job.ndim}, located);
    if constexpr (same_type<Real, float>) {
      if (may_pick && located.on_centres(job.ndim)) {
        if (!picker) picker = make_picker(job);
        return picker->run(block, located);
      }
    }
    sampler.run(block, located);
  });
}

}  // namespace

void sample(const Job& job, const Share& share) {
  if (sample_by_axes(job, share)) return;
  with_filter(job.mode, [&]<class F>(F) {
    if constexpr (F::copies) refuse_mode();
    else if (job.real == Type::f32) sample_blocks(job, share, *make_sampler<float, F>(job, share), F::spline);
    else sample_blocks(job, share, *make_sampler<double, F>(job, share), F::spline);
    if (copies_whole_positions<F>(job)) pick_whole_positions(job, share);
  });
}

}  // namespace warp::WARP_TARGET
