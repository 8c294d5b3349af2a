// The kernels of core/affine.h. A share's `blocks` count rows of theta, or rows of slopes.
#include "lanes.h"

#include "kernels.h"
#include "../core/affine.h"

namespace warp::WARP_TARGET {
namespace {

// The same lanes on every instruction set, so that all of them add in one order.
template <class Real>
WARP_INLINE Moments<double> moments_of(const Real* slopes, i64 width) {
  using V = Vector<Real, 16 / sizeof(Real)>;
  constexpr int kCount = Lane<V>::count, kChains = 2;
  Moments<V> chains[kChains];
  const V along = lane_numbers<V>() * 2;
  i64 x = 0;
  for (; x + kChains * kCount <= width; x += kChains * kCount) {
    WARP_UNROLL
    for (int chain = 0; chain < kChains; ++chain) {
      const i64 first = x + chain * kCount;
      chains[chain].add(load<V>(slopes + first), along + Real(2 * first + 1 - width));
    }
  }
  const V sums = chains[0].sum + chains[1].sum, weighted = chains[0].weighted + chains[1].weighted;
  Moments<double> row;
  WARP_UNROLL
  for (int l = 0; l < kCount; ++l) row = {row.sum + sums[l], row.weighted + weighted[l]};
  for (; x < width; ++x) row.add(slopes[x], double(2 * x + 1 - width));
  return row;
}

template <class Real>
void sum_rows(const AffineJob& job, Range rows) {
  const i64 width = job.axis[0].points, height = job.axis[1].points;
  for (i64 number = rows.begin; number < rows.end;) {
    const i64 plane = number / job.rows, a = plane % job.ndim;
    const i64 first = job.first_row + number % job.rows, end = at_most(rows.end, (plane + 1) * job.rows);
    double* terms = reinterpret_cast<double*>(job.out.data) + plane * job.out.channel + first;
    for (i64 y = first % height, z = first / height; number < end; ++number, ++terms) {
      const auto row = moments_of(reinterpret_cast<const Real*>(job.given.data) + number * width, width);
      store_terms(job, job.axis[a], row, coordinate(job.axis[1], y), coordinate(job.axis[2], z), terms);
      if (++y == height) y = 0, ++z;
    }
  }
}

}  // namespace

void affine_parts(const AffineJob& job, const Share& share) {
  for (i64 plane = share.blocks.begin; plane < share.blocks.end; ++plane) {
    const i64 a = plane % job.ndim, start = plane / job.ndim * job.given.batch + a * job.given.channel;
    const ThetaRow theta(job, job.axis[a], [&](i64 k) {
      double value = 0;
      with_type(job.given.type, [&]<class T>(Tag<T>) {
        value = double(number(reinterpret_cast<const T*>(job.given.data)[start + k * job.given.stride[0]]));
      });
      return value;
    });
    double* part = reinterpret_cast<double*>(job.out.data) + plane * job.out.channel;
    for (i64 x = 0; x < job.axis[0].points; ++x) *part++ = theta.column_part(coordinate(job.axis[0], x));
    for (i64 z = 0; z < job.axis[2].points; ++z) {
      const double depth = coordinate(job.axis[2], z);
      for (i64 y = 0; y < job.axis[1].points; ++y) *part++ = theta.row_part(coordinate(job.axis[1], y), depth);
    }
  }
}

void affine_moments(const AffineJob& job, const Share& share) {
  if (job.given.type == Type::f32) sum_rows<float>(job, share.blocks);
  else sum_rows<double>(job, share.blocks);
}

}  // namespace warp::WARP_TARGET
