// Writes each point's position to `out`.
#include "positions.cuh"

namespace warp::device {

template <class Offset, int Dim>
__global__ void __launch_bounds__(kThreads) place(const Job given, const Launch launch) {
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) {
    if (!point.is_own()) return;
    double position[Dim];
    read_position(job, point, values, position);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      if (job.form == Form::displacement) position[a] += index_along(job, point, a);
      store(job.out, point.offset_in(job.out, a), position[a]);
    }
  });
}

}  // namespace warp::device
