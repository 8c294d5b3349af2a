// Locating a block's points, and the two kernels that need nothing more.
#include "blocks.h"
#include "../core/weights.h"

namespace warp::WARP_TARGET {
namespace {

using Doubles = Vector<double>;
constexpr int kDoubles = Lane<Doubles>::count;

template <class V>
WARP_INLINE V index_along(const Job& job, const Block& block, int axis) {
  const V first = splat<V>(job.origin[axis] + block.at[axis]);
  return axis == 0 ? first + lane_numbers<V>() : first;
}

template <int Dim>
void transform_block(const Job& job, const Block& block, Line<double>* lines) {
  Line<double> bases[Dim];
  const bool has_values = present(job.values), has_base = present(job.base);
  if (has_values) read(job.values, block, {0, Dim}, lines);
  if (has_base) read(job.base, block, {0, Dim}, bases);
  Doubles index[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) index[a] = index_along<Doubles>(job, block, a);
  for (int i = 0; i < block.count; i += kDoubles, index[0] += kDoubles) {
    Doubles values[Dim], base[Dim], position[Dim];
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      values[a] = has_values ? load<Doubles>(&lines[a][i]) : Doubles{};
      base[a] = has_base ? load<Doubles>(&bases[a][i]) : index[a];
    }
    transform(job, values, base, position);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) store(&lines[a][i], position[a]);
  }
}

// Positions in pixels; under Form::displacement, still without the index.
void read_positions(const Job& job, const Block& block, Range axes, Line<double>* lines) {
  if (job.form >= Form::affine) {
    with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { transform_block<Dim>(job, block, lines); });
    return;
  }
  read(job.values, block, axes, lines + axes.begin);
  if (job.form != Form::scaled) return;
  for (int a = int(axes.begin); a < axes.end; ++a) {
    const Normalisation normalisation(job, a);
    for (int i = 0; i < block.count; i += kDoubles) store(&lines[a][i], normalisation.pixels(load<Doubles>(&lines[a][i])));
  }
}

template <bool Nearest, class Position, class Real>
void split_line(const Job& job, const Block& block, int a, const Line<Position>& line, Located<Real>& located) {
  using V = Vector<Position>;
  using Fractions = Vector<Real, Lane<V>::count>;
  const Axis axis = job.axis[a];
  const bool relative = job.form == Form::displacement, ties_to_even = job.like_torch;
  const int count = block.count, advance = relative && a == 0 ? Lane<V>::count : 0;
  Int<V> index = relative ? index_along<Int<V>>(job, block, a) : Int<V>{};
  for (int i = 0; i < count; i += Lane<V>::count, index += advance) {
    Place<V> place = split(load<V>(&line[i]), axis);
    place.cell += index;
    if constexpr (Nearest) place = nearest(place, axis, ties_to_even);
    store(&located.cell[a][i], place.cell);
    store(&located.fraction[a][i], narrow_fraction<Fractions>(place.fraction));
  }
  for (int i = count; i % Located<Real>::lanes; ++i) {
    located.cell[a][i] = located.cell[a][count - 1];
    located.fraction[a][i] = located.fraction[a][count - 1];
  }
}

template <class Position, class Real>
void split_lines(const Job& job, const Block& block, Range axes, const Line<Position>* lines, Located<Real>& located) {
  located.count = block.count;
  for (int a = int(axes.begin); a < axes.end; ++a) {
    if (job.mode == Mode::nearest) split_line<true>(job, block, a, lines[a], located);
    else split_line<false>(job, block, a, lines[a], located);
  }
}

// The lowest and highest index in the window that K taps about each point read.
template <int K>
Range reach_along(const Job& job, const Located<float>& located, int a) {
  using V = Vector<float>;
  using I = Int<V>;
  const Axis axis = job.axis[a];
  const Padding padding = tap_padding(axis, job.mode);
  I lowest = I{} + kFar, highest = I{} - 1;
  for (int i = 0; i < located.count; i += located.lanes) {
    I pixel[K];
    pad(load<I>(&located.cell[a][i]) - taps_below<K>, padding, int(axis.size), pixel);
    const V fraction = load<V>(&located.fraction[a][i]);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      const I index = in_window(pixel[k], axis), unread = (pixel[k] == kFilled) | (fraction != fraction);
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
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    Line<double> lines[kMaxDims];
    read_positions(job, block, {0, job.ndim}, lines);
    if (job.form == Form::displacement)
      for (int a = 0; a < job.ndim; ++a)
        for (int i = 0; i < block.count; ++i) lines[a][i] += double(job.origin[a] + block.at[a] + (a == 0 ? i : 0));
    write(job.out, block, {0, job.ndim}, lines);
  });
}

// Writes to `out`, a Range for each block and each axis of `share.channels`, the part of the image that its points read.
void reach(const Job& job, const Share& share) {
  const Range axes = share.channels;
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    Located<float> located;
    locate(job, block, axes, located);
    Range* ranges = reinterpret_cast<Range*>(job.out.data) + block.number * (axes.end - axes.begin);
    for (int a = int(axes.begin); a < axes.end; ++a)
      *ranges++ = narrow_taps(job.mode) == 4 ? reach_along<5>(job, located, a) : reach_along<3>(job, located, a);
  });
}

}  // namespace warp::WARP_TARGET
