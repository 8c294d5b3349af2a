// Just enough of CUDA for a host compiler to build kernels/cuda. The threads of a warp take turns, from one exchange
// between them to the next, and warps run one after another.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __CUDACC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct ThreadIndex {
  unsigned x;
};
static ThreadIndex blockIdx, threadIdx;

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
void atomicAdd(T* address, T value) {
  *address += value;
}
template <class T>
void atomicOr(T* address, T value) {
  *address |= value;
}
template <class T>
void atomicMax(T* address, T value) {
  *address = *address < value ? value : *address;
}

namespace shim {

constexpr int kLanes = 32;

struct Lane {
  ucontext_t context;
  unsigned awaited;  // the lanes that it waits for, if any
  bool finished;
  unsigned long long offered, received[kLanes];
  char stack[1 << 18];
};

static Lane lanes[kLanes];
static ucontext_t scheduler;
static void (*body)();

inline Lane& own() { return lanes[threadIdx.x % kLanes]; }

// Gives what every lane of `mask` offers. Those of the others are garbage, as on a GPU.
template <class T>
const unsigned long long* exchange(unsigned mask, T value) {
  Lane& lane = own();
  lane.offered = 0;
  memcpy(&lane.offered, &value, sizeof value);
  lane.awaited = mask;
  swapcontext(&lane.context, &scheduler);
  return lane.received;
}

template <class T>
T read_lane(unsigned mask, T value, int source) {
  memcpy(&value, exchange(mask, value) + source, sizeof value);
  return value;
}

// False if the lanes that wait are not those that they wait for, which on a GPU is a hang or garbage.
inline bool deliver(unsigned waiting) {
  unsigned long long offers[kLanes];
  for (int l = 0; l < kLanes; ++l) offers[l] = waiting >> l & 1 ? lanes[l].offered : ~0ull;
  for (Lane& lane : lanes) {
    if (lane.finished) continue;
    if (lane.awaited != waiting) return false;
    memcpy(lane.received, offers, sizeof offers);
  }
  return true;
}

inline void start(Lane& lane) {
  getcontext(&lane.context);
  lane.context.uc_stack = {.ss_sp = lane.stack, .ss_flags = 0, .ss_size = sizeof lane.stack};
  lane.context.uc_link = &scheduler;
  lane.finished = false;
  makecontext(&lane.context, [] { body(), own().finished = true; }, 0);
}

inline bool run_warp(unsigned first_thread, bool backwards) {
  for (Lane& lane : lanes) start(lane);
  while (true) {
    unsigned waiting = 0;
    for (int turn = 0; turn < kLanes; ++turn) {
      const int l = backwards ? kLanes - 1 - turn : turn;
      threadIdx.x = first_thread + l;
      if (!lanes[l].finished) swapcontext(&scheduler, &lanes[l].context);
      if (!lanes[l].finished) waiting |= 1u << l;
    }
    if (!waiting) return true;
    if (!deliver(waiting)) return false;
  }
}

}  // namespace shim

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned long long* votes = shim::exchange(mask, vote);
  unsigned ballot = 0;
  for (int l = 0; l < shim::kLanes; ++l) ballot |= unsigned(votes[l] == 1) << l;
  return ballot;
}

inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline bool __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) == mask; }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width) {
  return shim::read_lane(mask, value, int(threadIdx.x % shim::kLanes) / width * width + source % width);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const int lane = int(threadIdx.x % shim::kLanes), source = lane - int(distance % shim::kLanes);
  return shim::read_lane(mask, value, source < 0 ? lane : source);
}

#include "threads.cuh"

// What NVRTC would compile in is set at each launch, so one build serves every variant.
static warp::device::Constants current;
const warp::device::Constants& warp::device::constants() { return current; }

extern "C" long constants_size() { return sizeof current; }

// `arguments` is cuLaunchKernel's `kernelParams`. False if the threads of some warp did not keep together.
template <class First, class Second>
bool run_grid(void (*kernel)(First, Second), const void* constants, long blocks, long threads, void** arguments,
              int backwards) {
  static void (*entry)(First, Second);
  static First first;
  static Second second;
  entry = kernel;
  memcpy(&first, arguments[0], sizeof first);
  memcpy(&second, arguments[1], sizeof second);
  memcpy(&current, constants, sizeof current);
  shim::body = [] { entry(first, second); };
  const long count = blocks * threads;
  for (long i = 0; i < count; i += shim::kLanes) {
    const long thread = backwards ? count - shim::kLanes - i : i;
    blockIdx.x = unsigned(thread / threads);
    if (!shim::run_warp(unsigned(thread % threads), backwards)) return false;
  }
  return true;
}
