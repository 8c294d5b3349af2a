// The backward pass has two halves, which can share one walk over the points and the work of locating them.
#pragma once

#include <memory>

#include "blocks.h"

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
