// With enough channels, a vector holds channels and points go one at a time. Then a tap is a plain load wherever the
// point lies, and the edge costs little more than the interior.
//
// That needs a pixel's channels side by side. Where float32 channels lie in planes, each call works on a packed copy.
#pragma once

#include "../stages.h"

namespace warp::WARP_TARGET {

// These return null for a job that is better done in vectors of points.
template <class Real>
OwnedStage<Real> make_sampler_across_channels(const Job& job, const Share& share);
OwnedStage<float> make_deriver_across_channels(const Job& job, const Share& share);

}  // namespace warp::WARP_TARGET
