// How CPU kernels walk over points: a block of one row at a time, through stages that pass it on in small buffers.
//
//   read -> locate -> find the vectors inside the image -> evaluate (or pick, or scatter) -> write
//
// Each stage is a short loop that depends on few types, so stages combine without multiplying the code.
#pragma once

#include "ranges.h"
#include "../core/elements.h"
#include "../core/locate.h"

namespace warp::WARP_TARGET {

struct Block {
  i64 number, batch, at[kMaxDims];
  int count;
  int along;  // the axis that its points follow

  // In elements, to the block's first point.
  i64 offset_in(const Array& array, i64 channel = 0) const {
    return batch * array.batch + channel * array.channel + at[0] * array.stride[0] + at[1] * array.stride[1] +
           at[2] * array.stride[2];
  }

  // In elements, from each point to the next.
  i64 step_in(const Array& array) const { return array.stride[along]; }

  // A bit for each lane that holds a point, in the vector that starts at point `i`.
  unsigned lanes_at(int i, int lanes) const { return (1u << at_most(lanes, count - i)) - 1; }
};

WARP_INLINE i64 blocks_per_row(const Job& job) { return (job.points[job.walk[0]] + kBlock - 1) / kBlock; }

// Blocks are numbered along the axes of `job.walk`, and then the batch.
template <class Visit>
WARP_INLINE void for_each_block(const Job& job, Range blocks, Visit visit) {
  const int x = int(job.walk[0]), y = int(job.walk[1]), z = int(job.walk[2]);
  const i64(&size)[kMaxDims] = job.points;
  const i64 row = blocks.begin / blocks_per_row(job);
  Block block{blocks.begin, row / size[y] / size[z], {}, 0, x};
  block.at[x] = blocks.begin % blocks_per_row(job) * kBlock;
  block.at[y] = row % size[y];
  block.at[z] = row / size[y] % size[z];
  for (; block.number < blocks.end; ++block.number) {
    block.count = int(at_most<i64>(size[x] - block.at[x], kBlock));
    visit(block);
    if ((block.at[x] += kBlock) < size[x]) continue;
    block.at[x] = 0;
    if (++block.at[y] < size[y]) continue;
    block.at[y] = 0;
    if (++block.at[z] < size[z]) continue;
    block.at[z] = 0;
    ++block.batch;
  }
}

// Whether positions follow from the index alone, with no field and no earlier positions to read.
WARP_INLINE bool is_bare(const Job& job) { return !present(job.values) && !present(job.base); }

// Whether a field's vectors follow each other in memory along a block, with their components in either order.
WARP_INLINE bool is_zipped(const Job& job, const Block& block) {
  return block.step_in(job.values) == job.ndim && __builtin_llabs(job.values.channel) == 1;
}

WARP_INLINE bool walks_in_bands(const Job& job) { return is_bare(job) && job.points[job.walk[0]] > 2 * kBlock; }

// How many rows ahead to ask for the image. A band's rows are short, and soon over.
WARP_INLINE i64 rows_to_prefetch(const Job& job) { return walks_in_bands(job) ? 8 : 2; }

// In elements of the result, from a block to the one that is walked next.
WARP_INLINE i64 to_next_block(const Job& job) {
  return walks_in_bands(job) ? job.out.stride[job.walk[1]] : kBlock * job.out.stride[job.walk[0]];
}

// for_each_block or, where no field is read, down one column of blocks at a time through each band of rows. A turned
// row crosses many rows of the image, and this way the next row finds them still in the first-level cache.
template <class Visit>
WARP_INLINE void for_each_block_in_bands(const Job& job, Range blocks, Visit visit) {
  const auto walk = [&](Range part) WARP_OUT_OF_LINE { for_each_block(job, part, visit); };
  if (!walks_in_bands(job)) return walk(blocks);
  constexpr int kBandRows = 128;
  const i64 per_row = blocks_per_row(job);
  for (i64 top = blocks.begin; top < blocks.end; top += kBandRows * per_row) {
    const i64 end = at_most(top + kBandRows * per_row, blocks.end);
    for (i64 first = top; first < top + per_row; ++first)
      for (i64 number = first; number < end; number += per_row) walk({number, number + 1});
  }
}

// The index of a block's first points, in the whole output.
template <class V>
WARP_INLINE V index_along(const Job& job, const Block& block, int axis) {
  const V first = splat<V>(job.origin[axis] + block.at[axis]);
  return axis == block.along ? first + lane_numbers<V>() : first;
}

// Whether 32 bits can count from any pixel of a channel to any other, with `unit` to an element. A known `Dim` saves
// the loop.
template <int Dim = 0>
WARP_INLINE bool has_short_offsets(const Job& job, i64 unit = 1) {
  i64 span = 0;
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a)
    if (a < (Dim ? Dim : job.ndim)) span += job.axis[a].extent * __builtin_llabs(job.image.stride[a]);
  return span * unit < (1LL << 31);
}

// Whether memory holds all of the image, and not just a box of it.
WARP_INLINE bool holds_whole_image(const Job& job) {
  for (int a = 0; a < job.ndim; ++a)
    if (!is_held_whole(job.axis[a])) return false;
  return true;
}

// On every axis.
template <int Dim>
WARP_INLINE bool has_padding(const Job& job, Padding padding) {
  return job.axis[0].padding == padding && job.axis[Dim / 2].padding == padding && job.axis[Dim - 1].padding == padding;
}

// Whether the image's type holds each fill as the sums see it, so that a pixel can stand for the fill.
WARP_OUT_OF_LINE inline bool holds_fills(const Job& job) {
  bool holds = true;
  with_type(job.image.type, [&]<class T>(Tag<T>) {
    for (const Fill& fill : job.fill)
      holds &= bit_cast<int>(float(number(load<T>(&fill.bits)))) == bit_cast<int>(float(fill.value));
  });
  return holds;
}

// One value for each point of a block.
template <class T>
struct alignas(64) Line {
  T at[kBlock + 16];  // with room for a vector that starts at the last point
  T& operator[](int i) { return at[i]; }
  const T& operator[](int i) const { return at[i]; }
};

// Converts some channels of a block from and to an array of any type. Reading clears the rest of the last vector.
template <class Real>
void read(const Array& array, const Block& block, Range channels, Line<Real>* lines);
template <class Real>
void write(const Array& array, const Block& block, Range channels, const Line<Real>* lines);

// Converts consecutive numbers to elements of any type. `from` has room for a vector that starts at the last of them.
template <class Real>
void write_run(Type type, char* to, const Real* from, int count);

// Lanes past the end of a block repeat its last point.
template <class Real>
struct Located {
  using V = Vector<Real>;
  static constexpr int lanes = Lane<V>::count;

  Line<int> cell[kMaxDims];
  Line<Real> fraction[kMaxDims];
  int count;
  bool is_straight;  // along each axis, the first and last cells are known to bound the others

  template <int Dim>
  WARP_INLINE void places_at(int i, Place<V> (&places)[Dim]) const {
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) places[a] = {load<Int<V>>(&cell[a][i]), load<V>(&fraction[a][i])};
  }

  WARP_INLINE void keep(Place<V> place, int axis, i64 i) {
    store(cell[axis].at + i, place.cell);
    store(fraction[axis].at + i, place.fraction);
  }

  WARP_INLINE void repeat_last(int axis) {
    if (count % lanes == 0) return;
    store(&cell[axis][count], Int<V>{} + cell[axis][count - 1]);
    store(&fraction[axis][count], splat<V>(fraction[axis][count - 1]));
  }

  // Whether every point lies on a pixel's centre, as under an identity or a shift by whole pixels.
  WARP_INLINE bool on_centres(i64 ndim) const {
    for (int a = 0; a < ndim; ++a)
      for (int i = 0; i < count; i += lanes)
        if (any(load<V>(&fraction[a][i]) != V{})) return false;
    return true;
  }

  // Which points of a vector lie on a pixel centre along some axis.
  template <int Dim>
  WARP_INLINE auto on_kink(int i) const {
    Comparison<V> whole{};
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) whole |= load<V>(&fraction[a][i]) == V{};
    return whole;
  }
};

// Whether values in pixels have all been known, and so near that their cells cannot overflow.
class Reach {
  using V = Vector<float>;

 public:
  WARP_INLINE void add(V value) { squares = rough_fma(value, value, squares); }  // unlike a maximum, a sum keeps NaN
  WARP_INLINE bool is_near() const { return !any(!(squares < float(kFar / 4) * float(kFar / 4))); }

 private:
  V squares{};
};

template <class Real>
void locate(const Job& job, const Block& block, Range axes, Located<Real>& located);

// The job's `which`-th direction, in pixels.
template <class Real>
void read_direction(const Job& job, const Block& block, int which, Line<Real>* lines) {
  read(job.direction[which], block, {0, job.ndim}, lines);
  using V = Vector<Real>;
  for (int a = 0; a < job.ndim; ++a) {
    const V scale = splat<V>(position_scale(job, a));
    for (int i = 0, count = block.count; i < count; i += Lane<V>::count)
      store(&lines[a][i], load<V>(&lines[a][i]) * scale);
  }
}

template <int N>
struct Constant {
  static constexpr int value = N;
};

// Calls `visit(Constant<N>{})` with the one of `Choices` that equals `n`, and says whether there was one.
template <int... Choices, class Visit>
WARP_INLINE bool with_constant(i64 n, Visit visit) {
  return ((n == Choices && (visit(Constant<Choices>{}), true)) || ...);
}

// For a mode that a kernel has no code for.
[[noreturn]] void refuse_mode();

}  // namespace warp::WARP_TARGET
