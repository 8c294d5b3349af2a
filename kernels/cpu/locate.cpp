// Locating a block's points, and the two kernels that need nothing more.
#include "blocks.h"
#include "gather.h"
#include "../core/weights.h"

namespace warp::WARP_TARGET {
namespace {

using Doubles = Vector<double>;
constexpr int kDoubles = Lane<Doubles>::count;

template <class V>
WARP_INLINE V index_along(const Job& job, const Block& block, int axis) {
  const V first = splat<V>(job.origin[axis] + block.at[axis]);
  return axis == block.along ? first + lane_numbers<V>() : first;
}

// Calls `visit(i, positions)` for each pair of vectors in a block, under Form::affine or Form::projective.
template <int Dim, class Visit>
WARP_INLINE void transform_block(const Job& job, const Block& block, Visit visit) {
  Line<double> stored[Dim], bases[Dim];
  const bool has_values = present(job.values), has_base = present(job.base);
  if (has_values) read(job.values, block, {0, Dim}, stored);
  if (has_base) read(job.base, block, {0, Dim}, bases);
  Doubles index[Dim], advance[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    index[a] = index_along<Doubles>(job, block, a);
    advance[a] = splat<Doubles>(a == block.along ? kDoubles : 0);
  }
  for (int i = 0, count = block.count; i < count; i += kLanes) {
    Doubles positions[Dim][2];
    WARP_UNROLL
    for (int half = 0; half < 2; ++half) {
      Doubles values[Dim], base[Dim], position[Dim];
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) {
        values[a] = has_values ? load<Doubles>(&stored[a][i + half * kDoubles]) : Doubles{};
        base[a] = has_base ? load<Doubles>(&bases[a][i + half * kDoubles]) : index[a];
        index[a] += advance[a];
      }
      transform(job, values, base, position);
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) positions[a][half] = position[a];
    }
    visit(i, positions);
  }
}

// Positions in pixels; under Form::displacement, still without the index.
void read_positions(const Job& job, const Block& block, Range axes, Line<double>* lines) {
  if (job.form >= Form::affine) {
    with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
      transform_block<Dim>(job, block, [&](int i, const Doubles(&position)[Dim][2]) WARP_LAMBDA {
        WARP_UNROLL
        for (int a = 0; a < Dim; ++a) {
          store(&lines[a][i], position[a][0]);
          store(&lines[a][i + kDoubles], position[a][1]);
        }
      });
    });
    return;
  }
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
enum class Split { pixels, nearest, scaled };

template <Split How, int Dim, bool Zipped>
WARP_OUT_OF_LINE bool locate_dense(const Job& job, const Block& block, Located<float>& located) {
  using I = Int<Floats>;
  const i64 channel = job.values.channel;
  const bool backwards = Zipped && channel < 0, relative = job.form == Form::displacement;
  const float* from =
      reinterpret_cast<const float*>(job.values.data) + block.offset_in(job.values, backwards ? Dim - 1 : 0);
  struct {
    int* cell;
    float* fraction;
    I first, advances;
    FloatScale scale;
  } component[Dim];  // in the order of memory
  WARP_UNROLL
  for (int k = 0; k < Dim; ++k) {
    const int a = backwards ? Dim - 1 - k : k;
    const I first = relative ? index_along<I>(job, block, a) : I{};
    component[k] = {located.cell[a].at, located.fraction[a].at, first, I{} - (relative && a == block.along),
                    job.float_scale[a]};
  }

  I fits = ~I{};
  for (int next = 0, last = block.count - kLanes; next < last + kLanes; next += kLanes) {
    const int i = at_most(next, last);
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
      fits &= How == Split::scaled ? fits_floats(value[k], component[k].scale) : abs(value[k]) < float(kFar);
      Place<Floats> place = How == Split::scaled ? place_in_floats(value[k], component[k].scale) : split_near(value[k]);
      if constexpr (How != Split::scaled) place.cell += component[k].first + (component[k].advances & i);
      if constexpr (How == Split::nearest) place = nearest(place, Axis{}, false);
      store(component[k].cell + i, place.cell);
      store(component[k].fraction + i, place.fraction);
    }
  }
  for (int a = 0; a < Dim; ++a) located.repeat_last(a);
  return !any(~fits);
}

template <Split How>
bool locate_dense(const Job& job, const Block& block, Located<float>& located) {
  bool done = false;
  with_constant<2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    const i64 step = block.step_in(job.values), channel = job.values.channel;
    if (step == 1) done = locate_dense<How, Dim, false>(job, block, located);
    else if (step == Dim && channel * channel == 1) done = locate_dense<How, Dim, true>(job, block, located);
  });
  return done;
}

bool locate_dense(const Job& job, const Block& block, Located<float>& located) {
  if (job.values.type != Type::f32 || job.form > Form::scaled || block.count < kLanes) return false;
  const bool scaled = job.form == Form::scaled;
  if (job.mode == Mode::nearest)
    return !scaled && !job.ties_to_even && locate_dense<Split::nearest>(job, block, located);
  return scaled ? locate_dense<Split::scaled>(job, block, located) : locate_dense<Split::pixels>(job, block, located);
}

// A matrix's positions go to places in one loop too. Those loops give up on any that are unknown or very far away.
template <class V>
WARP_INLINE auto is_near(V position) {
  return abs(position) < double(kFar);
}

// Two vectors of doubles make one of floats. Their fractions are capped only once, after they are narrowed.
template <bool Nearest>
WARP_INLINE void keep_places(const Doubles (&position)[2], int a, int i, Located<float>& located) {
  Vector<float, kDoubles> fraction[2] = {};
  WARP_UNROLL
  for (int half = 0; half < 2; ++half) {
    const Place<Doubles> place = split_uncapped(position[half]);
    store(&located.cell[a][i + half * kDoubles], Nearest ? nearest(place, Axis{}, false).cell : place.cell);
    if constexpr (!Nearest) fraction[half] = convert<Vector<float, kDoubles>>(place.fraction);
  }
  const Floats joined = join(fraction[0], fraction[1], std::make_integer_sequence<int, kLanes>{});
  store(&located.fraction[a][i], Nearest ? Floats{} : below_one(joined));
}

template <bool Nearest, int Dim>
WARP_OUT_OF_LINE bool locate_transformed(const Job& __restrict job, const Block& block,
                                         Located<float>& __restrict located) {
  auto near = is_near(Doubles{});
  transform_block<Dim>(job, block, [&](int i, const Doubles(&position)[Dim][2]) WARP_LAMBDA {
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      near &= is_near(position[a][0]) & is_near(position[a][1]);
      keep_places<Nearest>(position[a], a, i, located);
    }
  });
  return !any(~near);
}

// Along x, each row of the matrix only rises or only falls. So the two ends of a block bound the positions between
// them.
template <int Dim>
WARP_INLINE bool stays_near(const Job& job, const Block& block) {
  Vector<double, 2> ends[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) ends[a] = splat<Vector<double, 2>>(job.origin[a] + block.at[a]);
  ends[0][1] += block.count + kLanes;
  double least_divisor = 1;
  if (job.form == Form::projective) {
    const auto divisor = matrix_row<false>(job, Dim, ends, ends);
    if (!(divisor[0] * divisor[1] > 0)) return false;
    least_divisor = at_most(abs(divisor[0]), abs(divisor[1]));
  }
  for (int a = 0; a < Dim; ++a) {
    const auto near = abs(matrix_row<false>(job, a, ends, ends)) < kFar / 2 * least_divisor;
    if (!(near[0] && near[1])) return false;
  }
  return true;
}

// A matrix of the index alone, along x. The compiler works out the terms of the other axes once.
template <bool Nearest, int Dim, Form Known>
WARP_OUT_OF_LINE bool locate_row(const Job& __restrict job, const Block& block, Located<float>& __restrict located) {
  if (job.form != Known) __builtin_unreachable();
  if (!stays_near<Dim>(job, block)) return false;
  Doubles index[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) index[a] = index_along<Doubles>(job, block, a);
  Doubles x = index[0];
  for (int i = 0, count = block.count; i < count; i += kLanes, x += kLanes) {
    Doubles low[Dim], high[Dim];
    index[0] = x;
    transform<false>(job, index, index, low);
    index[0] = x + kDoubles;
    transform<false>(job, index, index, high);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) keep_places<Nearest>({low[a], high[a]}, a, i, located);
  }
  located.is_straight = Known == Form::affine;  // a rounded quotient may turn back
  return true;
}

// Whether a position is just `base + values`, in doubles, with one base for the whole block, as in affine_sample.
bool is_shifted_row(const Job& job, const Block& block) {
  if (job.form != Form::affine || job.base.type != Type::f64 || job.values.type != Type::f64) return false;
  if (block.step_in(job.base) != 0 || block.step_in(job.values) != 1 || block.count < kLanes) return false;
  bool adds = true;
  for (int a = 0; a < job.ndim; ++a) {
    const double* row = job.matrix[a];
    adds &= row[kShiftColumn] == 0;
    for (int b = 0; b < job.ndim; ++b) adds &= (row[b] == (a == b)) & (row[kBaseColumn + b] == (a == b));
  }
  return adds;
}

template <bool Nearest>
WARP_OUT_OF_LINE bool locate_shifted_row(const Job& job, const Block& block, Located<float>& located) {
  auto near = is_near(Doubles{});
  for (int a = 0; a < job.ndim; ++a) {
    const double* values = reinterpret_cast<const double*>(job.values.data) + block.offset_in(job.values, a);
    const double base = reinterpret_cast<const double*>(job.base.data)[block.offset_in(job.base, a)];
    for_each_group({0, block.count}, kLanes, [&](i64 i) WARP_LAMBDA {
      const Doubles position[2] = {base + load<Doubles>(values + i), base + load<Doubles>(values + i + kDoubles)};
      near &= is_near(position[0]) & is_near(position[1]);
      keep_places<Nearest>(position, a, int(i), located);
    });
  }
  return !any(~near);
}

template <bool Nearest, int Dim>
bool locate_by_matrix(const Job& job, const Block& block, Located<float>& located) {
  if (is_shifted_row(job, block)) return locate_shifted_row<Nearest>(job, block, located);
  if (present(job.values) || present(job.base) || block.along != 0)
    return locate_transformed<Nearest, Dim>(job, block, located);
  if (job.form == Form::affine) return locate_row<Nearest, Dim, Form::affine>(job, block, located);
  return locate_row<Nearest, Dim, Form::projective>(job, block, located);
}

bool locate_by_matrix(const Job& job, const Block& block, Located<float>& located) {
  const bool is_nearest = job.mode == Mode::nearest;
  if (job.form < Form::affine || (is_nearest && job.ties_to_even)) return false;
  bool done = false;
  with_constant<2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    done = is_nearest ? locate_by_matrix<true, Dim>(job, block, located)
                      : locate_by_matrix<false, Dim>(job, block, located);
  });
  for (int a = 0; done && a < job.ndim; ++a) located.repeat_last(a);
  return done;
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
  if constexpr (same_type<Real, float>) {
    if (locate_dense(job, block, located) || locate_by_matrix(job, block, located)) return;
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
