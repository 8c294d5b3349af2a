// Locating a block's points, and the two kernels that need nothing more.
#include "blocks.h"
#include "gather.h"
#include "matrices.h"
#include "../core/weights.h"

namespace warp::WARP_TARGET {
namespace {

// Positions in pixels; under Form::displacement, still without the index.
void read_positions(const Job& job, const Block& block, Range axes, Line<double>* lines) {
  if (job.form >= Form::affine) return transform_lines(job, block, lines);
  read(job.values, block, axes, lines + axes.begin);
  if (job.form != Form::scaled) return;
  for (int a = int(axes.begin); a < axes.end; ++a) {
    const Normalisation normalisation(job, a);
    for (int i = 0; i < block.count; i += kDoubles)
      store(&lines[a][i], normalisation.pixels(load<Doubles>(&lines[a][i])));
  }
}

template <bool Nearest, class Position, class Real>
void split_line(const Job& job, const Block& block, int a, const Line<Position>& line, Located<Real>& located) {
  using V = Vector<Position>;
  using Fractions = Vector<Real, Lane<V>::count>;
  const Axis axis = job.axis[a];
  const bool relative = job.form == Form::displacement, ties_to_even = job.ties_to_even;
  const int count = block.count, advance = relative && a == block.along ? Lane<V>::count : 0;
  Int<V> index = relative ? index_along<Int<V>>(job, block, a) : Int<V>{};
  for (int i = 0; i < count; i += Lane<V>::count, index += advance) {
    Place<V> place = split(load<V>(&line[i]), axis);
    place.cell += index;
    if constexpr (Nearest) place = nearest(place, axis, ties_to_even);
    store(&located.cell[a][i], place.cell);
    store(&located.fraction[a][i], narrow_fraction<Fractions>(place.fraction));
  }
  located.repeat_last(a);
}

template <class Position, class Real>
void split_lines(const Job& job, const Block& block, Range axes, const Line<Position>* lines, Located<Real>& located) {
  for (int a = int(axes.begin); a < axes.end; ++a) {
    if (job.mode == Mode::nearest) split_line<true>(job, block, a, lines[a], located);
    else split_line<false>(job, block, a, lines[a], located);
  }
}

// Most fields are dense float32, and go from memory to places in one loop. It gives up on the rare values that need
// more.
enum class Split { pixels, nearest, scaled, scaled_nearest };

WARP_OUT_OF_LINE Int<Floats> cell_near_ties(const Job& job, int axis, Floats value, Int<Floats>& fits) {
  const FloatScale& scale = job.float_scale[axis];
  fits = fits_floats(value, scale);
  Place<Floats> place = place_in_floats(value, scale);
  place.fraction = fraction_for_nearest(place, value, scale);
  return nearest(place, job.axis[axis], job.ties_to_even).cell;
}

// Whether all the values so far have suited the short way.
struct Suited {
  Int<Floats> lanes = ~Int<Floats>{};
  Reach reach;

  bool all() const { return !any(~lanes) && reach.is_near(); }
};

template <Split How>
WARP_INLINE Place<Floats> place_of(const Job& job, int axis, Floats value, const FloatScale& scale, Suited& suited) {
  if constexpr (How == Split::pixels || How == Split::nearest) {
    suited.reach.add(value);
    return How == Split::pixels ? split_near(value) : Place<Floats>{nearest_cell(value), Floats{}};
  } else if constexpr (How == Split::scaled) {
    suited.lanes &= fits_floats(value, scale);
    return place_in_floats(value, scale);
  } else {
    // Rounding a position never takes it across a half, so one that does not come out as a tie is on its true side.
    const Rounded x(fma(value, splat<Floats>(scale.scale), splat<Floats>(scale.shift)));
    suited.lanes &= abs(value) < scale.limit;
    if (__builtin_expect(!any(x.moved == 0.5f), true)) return {x.whole, Floats{}};
    Int<Floats> exact;
    const Int<Floats> cell = cell_near_ties(job, axis, value, exact);
    suited.lanes &= exact;
    return {cell, Floats{}};
  }
}

// Just below a whole number, a double keeps more of the fraction than a float does.
WARP_INLINE void store_fractions(double* to, Floats value) {
  WARP_UNROLL
  for (int l = 0; l < kLanes; l += kDoubles)
    store(to + l, split_near(convert<Doubles>(part_of<kDoubles>(value, l))).fraction);
}

template <Split How, int Dim, bool Zipped, class Real>
WARP_OUT_OF_LINE bool locate_dense(const Job& job, const Block& block, Located<Real>& located) {
  constexpr bool scaled = How >= Split::scaled;
  const i64 channel = job.values.channel;
  const bool backwards = Zipped && channel < 0, relative = job.form == Form::displacement;
  const float* from =
      reinterpret_cast<const float*>(job.values.data) + block.offset_in(job.values, backwards ? Dim - 1 : 0);
  struct {
    int* cell;
    Real* fraction;
    Words index, advance;  // the cells of values that do not suit may wrap around
    FloatScale scale;
  } component[Dim];  // in the order of memory
  WARP_UNROLL
  for (int k = 0; k < Dim; ++k) {
    const int a = backwards ? Dim - 1 - k : k;
    const Words first = relative ? index_along<Words>(job, block, a) : Words{};
    component[k] = {located.cell[a].at, located.fraction[a].at, first, Words{} + (relative && a == block.along),
                    job.float_scale[a]};
  }

  Suited suited;
  const auto locate_vector = [&](i64 i) WARP_LAMBDA {
    Floats value[Dim];
    if constexpr (Zipped) {
      unzip(from + i * Dim, value);
      prefetch<Dim * sizeof(Floats)>(from + (i + kBlock) * Dim);
    }
    WARP_UNROLL
    for (int k = 0; k < Dim; ++k) {
      if constexpr (!Zipped) {
        value[k] = load<Floats>(from + k * channel + i);
        prefetch<sizeof(Floats)>(from + k * channel + i + kBlock);
      }
      const Place<Floats> place = place_of<How>(job, backwards ? Dim - 1 - k : k, value[k], component[k].scale, suited);
      store(component[k].cell + i, scaled ? Words(place.cell) : Words(place.cell) + component[k].index);
      if constexpr (same_type<Real, float>) store(component[k].fraction + i, place.fraction);
      else store_fractions(component[k].fraction + i, value[k]);
    }
  };
  const auto advance = [&](unsigned points) WARP_LAMBDA {
    WARP_UNROLL
    for (int k = 0; k < Dim; ++k) component[k].index += component[k].advance * points;
  };
  const i64 last = block.count - kLanes;
  i64 i = 0;
  for (; i < last; i += kLanes, advance(kLanes)) locate_vector(i);
  advance(unsigned(last - i));  // the last vector overlaps the one before it
  locate_vector(last);
  for (int a = 0; a < Dim; ++a) located.repeat_last(a);
  return suited.all();
}

template <Split How, class Real>
bool locate_dense(const Job& job, const Block& block, Located<Real>& located) {
  bool done = false;
  with_constant<2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    if (block.step_in(job.values) == 1) done = locate_dense<How, Dim, false>(job, block, located);
    else if (is_zipped(job, block)) done = locate_dense<How, Dim, true>(job, block, located);
  });
  return done;
}

bool may_be_dense(const Job& job, const Block& block) {
  return job.values.type == Type::f32 && job.form <= Form::scaled && block.count >= kLanes;
}

bool locate_dense(const Job& job, const Block& block, Located<double>& located) {
  if (!may_be_dense(job, block) || job.form == Form::scaled || job.mode == Mode::nearest) return false;
  return locate_dense<Split::pixels>(job, block, located);
}

bool locate_dense(const Job& job, const Block& block, Located<float>& located) {
  if (!may_be_dense(job, block)) return false;
  const bool scaled = job.form == Form::scaled;
  if (job.mode == Mode::nearest && scaled) return locate_dense<Split::scaled_nearest>(job, block, located);
  if (job.mode == Mode::nearest) return !job.ties_to_even && locate_dense<Split::nearest>(job, block, located);
  return scaled ? locate_dense<Split::scaled>(job, block, located) : locate_dense<Split::pixels>(job, block, located);
}

// The lowest and highest index in memory that each point reads, even on a kink.
template <class F>
Range reach_along(const Job& job, const Located<float>& located, int a) {
  using V = Vector<float>;
  using I = Int<V>;
  constexpr int K = Wide<F>::taps;
  const Axis axis = job.axis[a];
  const Padding padding = tap_padding(axis, F::spline);
  I lowest = I{} + kFar, highest = I{} - 1;
  for (int i = 0; i < located.count; i += located.lanes) {
    I pixel[K];
    pad(load<I>(&located.cell[a][i]) - taps_below<K>, padding, int(axis.size), pixel);
    const V fraction = load<V>(&located.fraction[a][i]);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      const I index = held_index(pixel[k], axis), unread = (pixel[k] == kFilled) | (fraction != fraction);
      lowest = at_most(lowest, index | (unread & kFar));
      highest = at_least(highest, index | unread);
    }
  }
  Range range{kFar, 0};
  for (int l = 0; l < located.lanes; ++l)
    range = {at_most<i64>(range.begin, lowest[l]), at_least<i64>(range.end, highest[l] + 1)};
  return range;
}

}  // namespace

template <class Real>
void locate(const Job& job, const Block& block, Range axes, Located<Real>& located) {
  located.count = block.count;
  located.is_straight = false;
  if (locate_dense(job, block, located) || locate_by_matrix(job, block, located)) return;
  if constexpr (same_type<Real, float>) {
    if (job.form <= Form::absolute && job.values.type == Type::f32) {
      Line<float> lines[kMaxDims];
      read(job.values, block, axes, lines + axes.begin);
      return split_lines(job, block, axes, lines, located);
    }
  }
  Line<double> lines[kMaxDims];
  read_positions(job, block, axes, lines);
  split_lines(job, block, axes, lines, located);
}

template void locate(const Job&, const Block&, Range, Located<float>&);
template void locate(const Job&, const Block&, Range, Located<double>&);

// Writes each point's position to `out`.
void place(const Job& job, const Share& share) {
  for_each_block(job, share.blocks, [&](const Block& block) {
    Line<double> lines[kMaxDims];
    read_positions(job, block, {0, job.ndim}, lines);
    if (job.form == Form::displacement)
      for (int a = 0; a < job.ndim; ++a)
        for (int i = 0; i < block.count; ++i)
          lines[a][i] += double(job.origin[a] + block.at[a] + (a == block.along ? i : 0));
    write(job.out, block, {0, job.ndim}, lines);
  });
}

// Writes to `out`, a Range for each block and each axis of `share.channels`, the part of the image that its points
// read.
void reach(const Job& job, const Share& share) {
  const Range axes = share.channels;
  for_each_block(job, share.blocks, [&](const Block& block) {
    Located<float> located;
    locate(job, block, axes, located);
    Range* ranges = reinterpret_cast<Range*>(job.out.data) + block.number * (axes.end - axes.begin);
    for (int a = int(axes.begin); a < axes.end; ++a)
      with_filter(job.mode, [&]<class F>(F) { *ranges++ = reach_along<F>(job, located, a); });
  });
}

}  // namespace warp::WARP_TARGET
