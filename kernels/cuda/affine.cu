// The kernels of core/affine.h.
#include "memory.cuh"
#include "../core/affine.h"

namespace warp::device {

// Indexing the job by a variable would move all of it out of the registers.
WARP_INLINE AffineAxis axis_of(const AffineJob& job, i64 a) {
  return a == 0 ? job.axis[0] : a == 1 ? job.axis[1] : job.axis[2];
}

// A thread for each part.
template <class Theta>
__global__ void __launch_bounds__(kThreads) affine_parts(const AffineJob job, const Launch launch) {
  const i64 index = thread_number<i64>();
  if (index >= launch.threads) return;
  const i64 plane = quotient(index, job.out.channel), batch = quotient(plane, job.ndim), a = plane - batch * job.ndim;
  const Theta* given = reinterpret_cast<const Theta*>(job.given.data) + batch * job.given.batch + a * job.given.channel;
  const ThetaRow theta(job, axis_of(job, a), [&](i64 k) { return double(number(given[k * job.given.stride[0]])); });
  const i64 x = index - plane * job.out.channel, row = at_least<i64>(x - job.axis[0].points, 0);
  const i64 z = quotient(row, job.axis[1].points), y = row - z * job.axis[1].points;
  const bool is_column = x < job.axis[0].points;
  const double along = coordinate(axis_of(job, is_column ? 0 : 1), is_column ? x : y);  // one division for both
  const double row_part = theta.row_part(along, coordinate(job.axis[2], z));
  reinterpret_cast<double*>(job.out.data)[index] = is_column ? theta.column_part(along) : row_part;
}

// A warp for each row.
template <class Real>
__global__ void __launch_bounds__(kThreads) affine_moments(const AffineJob job, const Launch launch) {
  if (thread_number<i64>() >= launch.threads) return;
  const i64 number = thread_number<i64>() / kLanes;
  const int width = int(job.axis[0].points), lane = lane_number();
  const Real* slopes = reinterpret_cast<const Real*>(job.given.data) + number * width;
  Moments<Real> own;
  for (int x = lane; x < width; x += kLanes) own.add(__ldg(slopes + x), Real(2 * x + 1 - width));
  WARP_UNROLL
  for (int apart = 1; apart < kLanes; apart *= 2) {
    own.sum += __shfl_sync(kAllLanes, own.sum, lane ^ apart, kLanes);
    own.weighted += __shfl_sync(kAllLanes, own.weighted, lane ^ apart, kLanes);
  }
  if (lane > 0) return;
  const i64 plane = quotient(number, job.rows), row = job.first_row + number - plane * job.rows;
  const i64 z = quotient(row, job.axis[1].points), y = row - z * job.axis[1].points;
  double* terms = reinterpret_cast<double*>(job.out.data) + plane * job.out.channel + row;
  store_terms(job, axis_of(job, plane % job.ndim), {own.sum, own.weighted}, coordinate(job.axis[1], y),
              coordinate(job.axis[2], z), terms);
}

}  // namespace warp::device
