// Just enough of CUDA for a host compiler to build kernels/cuda. Threads run one after another.
#include <math.h>
#include <string.h>

#define __CUDACC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct ThreadIndex { unsigned x; };
static ThreadIndex blockIdx, threadIdx;

template <class T> T __ldg(const T* address) { return *address; }
template <class T> void atomicAdd(T* address, T value) { *address += value; }
template <class T> void atomicOr(T* address, T value) { *address |= value; }
template <class T> void atomicMax(T* address, T value) { *address = *address < value ? value : *address; }

// Some threads are outvoted, as they would be by a neighbour at the edge.
inline unsigned __activemask() { return ~0u; }
inline bool __all_sync(unsigned, bool vote) { return vote && threadIdx.x % 16 != 5; }

#include "threads.cuh"

// What NVRTC would compile in is set at each launch, so one build serves every variant.
static warp::device::Constants current;
const warp::device::Constants& warp::device::constants() { return current; }

extern "C" long constants_size() { return sizeof current; }

// `arguments` is cuLaunchKernel's `kernelParams`.
template <class First, class Second>
void run_grid(void (*kernel)(First, Second), const void* constants, long blocks, long threads, void** arguments, int backwards) {
  First first;
  Second second;
  memcpy(&first, arguments[0], sizeof first);
  memcpy(&second, arguments[1], sizeof second);
  memcpy(&current, constants, sizeof current);
  for (long i = 0; i < blocks * threads; ++i) {
    const long thread = backwards ? blocks * threads - 1 - i : i;
    blockIdx.x = unsigned(thread / threads), threadIdx.x = unsigned(thread % threads);
    kernel(first, second);
  }
}
