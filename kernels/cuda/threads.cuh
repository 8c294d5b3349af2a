// How GPU threads share out a job's points, and what a kernel knows when it is compiled.
//
//   threads.cuh    a thread -> its points and channels
//   memory.cuh     elements of any type, in and out
//   positions.cuh  a point  -> its place in the image
//   footprint.cuh  a place  -> its taps, inside the image or at the edge
//   adjoint.cuh    a cotangent -> terms for those taps, which sums.cuh adds up
//   *.cu           the entry points, a file for each kernel, each compiled alone
//
// Every rule comes from ../core. Nothing is fused into an FMA, so results have the CPU's bits.
#pragma once

#include "../core/elements.h"
#include "../core/locate.h"

namespace warp::device {

constexpr int kThreads = 128;  // in a block
constexpr int kLanes = 32;     // threads that run in step, as a warp
constexpr int kGroup = 4;      // the most channels that a thread has in flight
constexpr unsigned kAllLanes = ~0u;

// Whether threads share the channels of a point, and if so whether those threads are neighbours.
enum class Spread : i64 { none, neighbours, apart };

// Whether an axis's padding repeats the image.
enum class Repeats : i64 { no, yes, unknown };

// A kernel's second argument (warpcli/backends/cuda/backend.py). Each thread walks down `rows` points of one column.
struct Launch {
  char* sums;  // for repeatable sums (sums.cuh), with the number of bits that one term may fill
  i64 sum_bits;
  i64 threads;
  i64 width, strips, rows;  // a slice has `width` columns, each cut into `strips`
  i64 slots;                // threads for each point
};

// What NVRTC specialises on, besides template arguments (warpcli/backends/cuda/variants.py).
struct Constants {
  i64 folded;  // the points are one long row, which is walked as rows of `Launch::width`
  i64 spread;
  i64 channels;  // 0 where that is not known
  i64 group;     // channels in flight, up to kGroup
  i64 pass;      // of a sum (sums.cuh)
  struct {
    i64 image, out, values, base, cotangent, direction[2], image_gradient;
  } types;
  i64 form, mode;
  i64 repeats[kMaxDims];  // a `Repeats`. Knowing the padding itself would triple the kernels, for little.
  i64 holds_box, dense_rows, fills_differ;
  // Of pooling. `overlap` is the most windows that reach across one pixel, or 0 where that is not known.
  struct {
    i64 indices, fault;
  } pool_types;
  struct {
    i64 kernel, stride, dilation, before, overlap;
  } windows[kMaxDims];
};

#ifdef WARP_CONSTANTS
WARP_INLINE constexpr Constants constants() { return {WARP_CONSTANTS}; }
#else
const Constants& constants();
#endif

// Offset is int where that can count every thread and reach every element, and otherwise i64.
template <class Offset>
struct Point {
  Offset batch, at[kMaxDims];
  Offset slot, slots;  // this thread's channels are slot, slot + slots, and so on
  int rows;            // left to walk, with this one

  // A thread with no rows left repeats a point and writes nothing, so that its warp can still exchange values.
  WARP_INLINE bool is_own() const { return rows > 0; }

  WARP_INLINE Offset plane_in(const Array& array, Offset channel) const {
    return batch * Offset(array.batch) + channel * Offset(array.channel);
  }

  WARP_INLINE Offset offset_in(const Array& array, Offset channel) const {
    return plane_in(array, channel) + at[0] * Offset(array.stride[0]) + at[1] * Offset(array.stride[1]) +
           at[2] * Offset(array.stride[2]);
  }

  WARP_INLINE Point next(const Launch& launch) const {
    Point point = *this;
    if (--point.rows <= 0) return point;
    if (constants().folded) point.at[0] += Offset(launch.width);
    else ++point.at[1];
    return point;
  }
};

template <class Offset>
WARP_INLINE Offset thread_number() {
  return Offset(blockIdx.x) * kThreads + Offset(threadIdx.x);
}

WARP_INLINE int lane_number() { return int(threadIdx.x % kLanes); }

// Unsigned division is the cheaper.
WARP_INLINE int quotient(int a, int b) { return int(unsigned(a) / unsigned(b)); }
WARP_INLINE i64 quotient(i64 a, i64 b) { return i64(u64(a) / u64(b)); }

// Where this thread starts, among `points`. It has no rows if there is nothing for it to do.
template <class Offset>
WARP_INLINE Point<Offset> first_point(const i64 (&points)[kMaxDims], const Launch& launch) {
  const Spread spread = Spread(constants().spread);
  Offset rest = thread_number<Offset>();
  const bool spare = rest >= Offset(launch.threads);
  const auto take = [&](i64 count) {
    const Offset before = rest;
    rest = quotient(rest, Offset(count));
    return before - rest * Offset(count);
  };

  Point<Offset> point{};
  point.slots = spread == Spread::none ? 1 : Offset(launch.slots);
  if (spread == Spread::neighbours) point.slot = take(launch.slots);
  const Offset column = take(launch.width), row = take(launch.strips) * Offset(launch.rows);
  point.at[2] = take(points[2]);
  if (spread == Spread::apart) point.slot = take(launch.slots);
  point.batch = rest;

  const Offset width = Offset(launch.width);
  point.at[0] = constants().folded ? row * width + column : column;
  point.at[1] = constants().folded ? 0 : row;
  const Offset height =
      constants().folded ? quotient(Offset(points[0]) - column + width - 1, width) : Offset(points[1]);
  point.rows = spare ? 0 : int(at_most(height - row, Offset(launch.rows)));
  if (!point.is_own()) point.batch = point.at[0] = point.at[1] = 0;
  return point;
}

// Calls `fetch(channel)` for up to Group of the thread's channels and only then `use(channel, fetched, is_own)` for
// each, so that their loads wait for memory together. All threads take as many turns, so that they can exchange values.
// One that has run out of channels repeats the last, which is then not its own.
template <int Group, class Offset, class Fetch, class Use>
WARP_INLINE void for_each_turn(i64 count, const Point<Offset>& point, Fetch fetch, Use use) {
  const int group = at_most(int(constants().group), Group);
  const Offset channels = Offset(count);
  _Pragma("unroll 1")
  for (Offset first = 0; first < channels; first += group * point.slots) {
    const auto channel = [&](int turn) { return first + turn * point.slots + point.slot; };
    decltype(fetch(first)) fetched[Group];
    WARP_UNROLL
    for (int turn = 0; turn < Group; ++turn)
      if (turn < group) fetched[turn] = fetch(at_most(channel(turn), channels - 1));
    WARP_UNROLL
    for (int turn = 0; turn < Group; ++turn)
      if (turn < group && first + turn * point.slots < channels)
        use(at_most(channel(turn), channels - 1), fetched[turn], point.is_own() && channel(turn) < channels);
  }
}

// The same with `use(channel, fetched)`, for the thread's own channels alone.
template <int Group, class Offset, class Fetch, class Use>
WARP_INLINE void for_each_channel(i64 count, const Point<Offset>& point, Fetch fetch, Use use) {
  for_each_turn<Group>(count, point, fetch, [&](Offset channel, const auto& fetched, bool is_own) {
    if (is_own) use(channel, fetched);
  });
}

}  // namespace warp::device
