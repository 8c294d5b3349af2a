// The last launch of a repeatable sum, with a thread for each element of an array that has no gaps.
#include "sums.cuh"

namespace warp::device {

template <class Real>
__global__ void __launch_bounds__(kThreads) finish(const Array array, const Launch launch) {
  const i64 index = thread_number<i64>();
  if (index >= launch.threads) return;
  Real& element = reinterpret_cast<Real*>(array.data)[index];
  element = finished_sum(element, reinterpret_cast<const i64*>(launch.sums) + index * kLimbs<Real>, launch);
}

}  // namespace warp::device
