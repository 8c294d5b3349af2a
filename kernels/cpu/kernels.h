// What each instruction set's build offers to the bindings.
#pragma once

#include "../core/job.h"

namespace warp {

struct Range {
  i64 begin, end;
};

// The part of a job that one call does. Calls with different shares may run at the same time.
struct Share {
  Range blocks;    // of points, in the order of blocks.h
  Range channels;  // for the kernels that can be split this way
  Range slab;      // for scatters: the part of the image's last axis that this call alone may write
  Range derived;   // for `derive`: those of the blocks whose result this call writes. It may only scatter the others
  i64 cleared;     // for scatters that own whole images: how many bytes of each this call clears before it adds to it
  const Range* reach;  // for scatters, if known: the part of the image's last axis that each block reaches
};

// Points go through a kernel in blocks of up to this many, which keeps every stage's buffers in the first-level cache.
constexpr int kBlock = 256;

struct NamedKernel {
  const char* name;  // null ends a table
  unsigned long job_bytes;
  void (*run)(const void* job, const Share& share);
};

namespace baseline {
extern const NamedKernel kKernels[];
}
namespace avx2 {
extern const NamedKernel kKernels[];
}
namespace avx512 {
extern const NamedKernel kKernels[];
}

}  // namespace warp
