// What Python hands to a pooling kernel. warpcli/backends/pool_jobs.py packs it: every field is 8 bytes wide.
//
//   kernel        reads              writes
//   pool          image              pooled, and indices if present      the maximum of each window, and where it is
//   pool_gather   image, indices     pooled                              forward mode, and the gradient of a gradient
//   pool_scatter  pooled, indices    all of image                        reverse mode
//
// pool.h has the rules, for any lane type, and pool_points.h each kernel for one element.
// A pixel is a place in the image, and a point is a place in the result, which has one window.
// An index counts the pixels of one channel, x fastest, as in torch.
#pragma once

#include "job.h"

namespace warp {

// An axis that the image lacks has one pixel and one window.
struct PoolAxis {
  i64 size, points;
  i64 kernel;  // 0 for adaptive windows
  i64 stride, dilation;
  i64 before;  // the padding before the first pixel. Every window holds a real pixel.
};

struct PoolJob {
  Array image, pooled;  // of one type, except that pool_scatter sums 16-bit floats into an f32 image
  Array indices;        // i64
  Array fault;          // if present, one i64 that is set to 1 if an index lies outside the image

  i64 batches, channels;
  PoolAxis axis[kMaxDims];
  i64 pixel_stride;  // the image's stride from each index to the next, or 0 if it has no single one
};

static_assert(sizeof(PoolJob) <= sizeof(Job));

}  // namespace warp
