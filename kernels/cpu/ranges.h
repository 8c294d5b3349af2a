// Ranges of blocks, channels or pixels.
#pragma once

#include "lanes.h"
#include "kernels.h"

namespace warp::WARP_TARGET {

WARP_INLINE i64 length(Range range) { return range.end - range.begin; }
WARP_INLINE bool contains(Range range, i64 i) { return range.begin <= i && i < range.end; }
WARP_INLINE Range overlap(Range a, Range b) { return {at_least(a.begin, b.begin), at_most(a.end, b.end)}; }

// Visits the start of each group of `size` in a range. The last overlaps the one before, so that none is partial.
template <class Visit>
WARP_INLINE void for_each_group(Range range, int size, Visit visit) {
  for (i64 start = range.begin; start < range.end; start += size) visit(at_most(start, range.end - size));
}

}  // namespace warp::WARP_TARGET
