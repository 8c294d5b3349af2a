#include "matrices.h"

#include "gather.h"

namespace warp::WARP_TARGET {
namespace {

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
    store(&located.cell[a][i + half * kDoubles], Nearest ? nearest_cell(position[half]) : place.cell);
    if constexpr (!Nearest) fraction[half] = convert<Vector<float, kDoubles>>(place.fraction);
  }
  const Floats joined = join(fraction[0], fraction[1], std::make_integer_sequence<int, kLanes>{});
  store(&located.fraction[a][i], Nearest ? Floats{} : below_one(joined));
}

template <bool Nearest>
WARP_INLINE void keep_places(const Doubles (&position)[2], int a, int i, Located<double>& located) {
  static_assert(!Nearest);
  WARP_UNROLL
  for (int half = 0; half < 2; ++half) located.keep(split_near(position[half]), a, i + half * kDoubles);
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

// Along an axis, each row of the matrix only rises or only falls. So the two ends of a block bound the positions
// between them.
template <int Dim, int Along = 0>
WARP_INLINE bool stays_near(const Job& job, const Block& block) {
  Vector<double, 2> ends[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) ends[a] = splat<Vector<double, 2>>(job.origin[a] + block.at[a]);
  ends[Along][1] += block.count + kLanes;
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

// A matrix of the index alone. The compiler works out the terms of the other axes once.
template <bool Nearest, int Dim, Form Known, int Along, class Real>
WARP_OUT_OF_LINE bool locate_row(const Job& __restrict job, const Block& block, Located<Real>& __restrict located) {
  if (job.form != Known) __builtin_unreachable();
  if (!stays_near<Dim, Along>(job, block)) return false;
  Doubles index[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) index[a] = index_along<Doubles>(job, block, a);
  Doubles first = index[Along];
  for (int i = 0, count = block.count; i < count; i += kLanes, first += kLanes) {
    Doubles low[Dim], high[Dim];
    index[Along] = first;
    transform<false>(job, index, index, low);
    index[Along] = first + kDoubles;
    transform<false>(job, index, index, high);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) keep_places<Nearest>({low[a], high[a]}, a, i, located);
  }
  located.is_straight = Known == Form::affine;  // a rounded quotient may turn back
  return true;
}

// The last axis is walked in Fortran order, as of nibabel's arrays.
bool is_bare_row(const Job& job, const Block& block) {
  return is_bare(job) && (block.along == 0 || (block.along == job.ndim - 1 && job.form == Form::affine));
}

template <bool Nearest, int Dim, class Real>
bool locate_bare_row(const Job& job, const Block& block, Located<Real>& located) {
  if (block.along != 0) return locate_row<Nearest, Dim, Form::affine, Dim - 1>(job, block, located);
  if (job.form == Form::affine) return locate_row<Nearest, Dim, Form::affine, 0>(job, block, located);
  return locate_row<Nearest, Dim, Form::projective, 0>(job, block, located);
}

// Whether each vector of a float32 field follows the one before it in memory, along x.
bool is_zipped_field(const Job& job, const Block& block) {
  if (job.values.type != Type::f32 || block.along != 0 || block.count < kLanes) return false;
  return is_zipped(job, block);
}

// A matrix of the index and such a field, as where a flow is followed by a rotation.
template <bool Nearest, int Dim>
WARP_OUT_OF_LINE bool locate_field_row(const Job& __restrict job, const Block& block,
                                       Located<float>& __restrict located) {
  if (job.form != Form::affine) __builtin_unreachable();
  const bool backwards = job.values.channel < 0;
  const float* from =
      reinterpret_cast<const float*>(job.values.data) + block.offset_in(job.values, backwards ? Dim - 1 : 0);
  Doubles index[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) index[a] = index_along<Doubles>(job, block, a);
  const Doubles first = index[0];
  Floats bound{};
  for_each_group({0, block.count}, kLanes, [&](i64 i) WARP_LAMBDA {
    Floats stored[Dim];
    unzip(from + i * Dim, stored);
    prefetch<Dim * sizeof(Floats)>(from + (i + kBlock) * Dim);
    if (backwards) std::swap(stored[0], stored[Dim - 1]);
    Doubles position[2][Dim];
    index[0] = first + double(i);
    WARP_UNROLL
    for (int half = 0; half < 2; ++half, index[0] += kDoubles) {
      Doubles values[Dim];
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a)
        values[a] = convert<Doubles>(
            load<Vector<float, kDoubles>>(reinterpret_cast<const float*>(&stored[a]) + half * kDoubles));
      transform(job, values, index, position[half]);
    }
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      keep_places<Nearest>({position[0][a], position[1][a]}, a, int(i), located);
      bound += abs(stored[a]);  // unlike a maximum, a sum keeps NaN
    }
  });
  double gain = 0;
  for (int n = 0; n < Dim * Dim; ++n) gain += abs(job.matrix[n / Dim][n % Dim]);
  return !any(!(bound * float(gain) < float(kFar / 4))) && stays_near<Dim>(job, block);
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
bool locate_by_best_loop(const Job& job, const Block& block, Located<float>& located) {
  if (is_shifted_row(job, block)) return locate_shifted_row<Nearest>(job, block, located);
  if (job.form == Form::affine && !present(job.base) && is_zipped_field(job, block))
    return locate_field_row<Nearest, Dim>(job, block, located);
  if (!is_bare_row(job, block)) return locate_transformed<Nearest, Dim>(job, block, located);
  return locate_bare_row<Nearest, Dim>(job, block, located);
}

}  // namespace

void transform_lines(const Job& job, const Block& block, Line<double>* lines) {
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    transform_block<Dim>(job, block, [&](int i, const Doubles(&position)[Dim][2]) WARP_LAMBDA {
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) {
        store(&lines[a][i], position[a][0]);
        store(&lines[a][i + kDoubles], position[a][1]);
      }
    });
  });
}

bool locate_by_matrix(const Job& job, const Block& block, Located<float>& located) {
  const bool is_nearest = job.mode == Mode::nearest;
  if (job.form < Form::affine || (is_nearest && job.ties_to_even)) return false;
  bool done = false;
  with_constant<2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    done = is_nearest ? locate_by_best_loop<true, Dim>(job, block, located)
                      : locate_by_best_loop<false, Dim>(job, block, located);
  });
  for (int a = 0; done && a < job.ndim; ++a) located.repeat_last(a);
  return done;
}

bool locate_by_matrix(const Job& job, const Block& block, Located<double>& located) {
  if (job.form < Form::affine || job.mode == Mode::nearest || !is_bare_row(job, block)) return false;
  bool done = false;
  with_constant<2, 3>(job.ndim,
                      [&]<int Dim>(Constant<Dim>) { done = locate_bare_row<false, Dim>(job, block, located); });
  for (int a = 0; done && a < job.ndim; ++a) located.repeat_last(a);
  return done;
}

}  // namespace warp::WARP_TARGET
