// Kernels as stages that follow the locating of a block. So the two halves of the backward pass can share one walk.
#pragma once

#include <memory>

#include "blocks.h"
#include "../core/filters.h"

namespace warp::WARP_TARGET {

// What a kernel does with each located block.
template <class Real>
struct Stage {
  virtual ~Stage() = default;
  virtual void run(const Block& block, const Located<Real>& located) = 0;
};

template <class Real>
using OwnedStage = std::unique_ptr<Stage<Real>>;

// Adds to `job.image`, in the share's channels and slab. All has been added once the stage is destroyed.
template <class Real>
OwnedStage<Real> make_scatterer(const Job& job, const Share& share);

// Calls `visit.template operator()<Dim, F>()` for the modes of grid_sample that blend, and says whether it did.
template <class Visit>
bool with_usual_filter(const Job& job, Visit visit) {
  if (job.mode == Mode::linear && job.ndim == 2) visit.template operator()<2, Filter<Mode::linear>>();
  else if (job.mode == Mode::linear && job.ndim == 3) visit.template operator()<3, Filter<Mode::linear>>();
  else if (job.mode == Mode::cubic && job.ndim == 2) visit.template operator()<2, Filter<Mode::cubic>>();
  else return false;
  return true;
}

template <class Real>
void run_in_bands(const Job& job, const Share& share, Stage<Real>& stage) {
  Located<Real> located;
  for_each_block_in_bands(job, share.blocks, [&](const Block& block) {
    locate(job, block, {0, job.ndim}, located);
    stage.run(block, located);
  });
}

// Either stage may be absent.
template <class Real>
void run_stages(const Job& job, const Share& share, Stage<Real>* deriver, Stage<Real>* scatterer) {
  Located<Real> located;
  for_each_block(job, share.blocks, [&](const Block& block) {
    const bool derives = deriver && contains(share.derived, block.number);
    const bool scatters = scatterer && (!share.reach || length(overlap(share.reach[block.number], share.slab)) > 0);
    if (derives || scatters) locate(job, block, {0, job.ndim}, located);
    if (derives) deriver->run(block, located);
    if (scatters) scatterer->run(block, located);
  });
}

}  // namespace warp::WARP_TARGET
