// Copying pixels from their cells to the result, with every bit of any type. That is all of `nearest`.
#pragma once

#include "../stages.h"

namespace warp::WARP_TARGET {

// The stage ignores the fractions, unless they are NaN.
OwnedStage<float> make_picker(const Job& job);

}  // namespace warp::WARP_TARGET
