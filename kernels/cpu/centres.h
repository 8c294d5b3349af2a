// Blocks whose points all lie on pixel centres, as under an identity or a shift by whole pixels. There a filter that is
// no spline gives one pixel, and its slopes need only the taps in line with that pixel.
#pragma once

#include "stages.h"

namespace warp::WARP_TARGET {

// Gives such blocks to a stage that `make()` returns when the first one comes, and the others to `usual`.
template <class Real, class Make>
OwnedStage<Real> with_stage_for_centres(const Job& job, OwnedStage<Real> usual, Make make) {
  struct Either final : Stage<Real> {
    const i64 ndim;
    const Make make;
    OwnedStage<Real> usual, on_centres;

    Either(i64 ndim, Make make, OwnedStage<Real> usual) : ndim(ndim), make(make), usual(std::move(usual)) {}

    void run(const Block& block, const Located<Real>& located) override {
      if (!located.on_centres(ndim)) return usual->run(block, located);
      if (!on_centres) on_centres = make();
      on_centres->run(block, located);
    }
  };
  return OwnedStage<Real>(new Either(job.ndim, make, std::move(usual)));
}

// For the gradient in the field, of a float32 image.
bool suits_centred_deriver(const Job& job);
OwnedStage<float> make_centred_deriver(const Job& job);

}  // namespace warp::WARP_TARGET
