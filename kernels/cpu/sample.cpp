// The image's values at the job's positions, in the modes that blend.
#include "centres.h"
#include "channels/channels.h"
#include "evaluate.h"
#include "nearest/picker.h"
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
  OwnedStage<Real> stage = make_sampler_across_channels<Real>(job, share);
  if (!stage)
    with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { stage.reset(new Sampler<Real, Dim, F>(job)); });
  return stage;
}

template <class Real>
void sample_blocks(const Job& job, const Share& share, OwnedStage<Real> sampler, [[maybe_unused]] bool is_spline) {
  if constexpr (same_type<Real, float>) {
    if (!is_spline && job.image.type == job.out.type && holds_fills(job))
      sampler = with_stage_for_centres(job, std::move(sampler), [&] { return make_picker(job); });
  }
  run_in_bands(job, share, *sampler);
}

}  // namespace

void sample(const Job& job, const Share& share) {
  if (sample_by_axes(job, share)) return;
  with_filter(job.mode, [&]<class F>(F) {
    if constexpr (F::copies) refuse_mode();
    else if (job.real == Type::f32) sample_blocks(job, share, make_sampler<float, F>(job, share), F::spline);
    else sample_blocks(job, share, make_sampler<double, F>(job, share), F::spline);
    if (copies_whole_positions<F>(job)) pick_whole_positions(job, share);
  });
}

}  // namespace warp::WARP_TARGET
