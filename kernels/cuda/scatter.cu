// The gradient in the image alone, which is added to `image`.
// With order 1 it is the adjoint of the derivative along direction 0.
#include "adjoint.cuh"

namespace warp::device {

template <class Offset, class Real, int Dim, int ModeNumber, int Order>
__global__ void __launch_bounds__(kThreads) scatter(const Job given, const Launch launch) {
  using F = Filter<Mode(ModeNumber)>;
  static_assert(F::differentiable);
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) WARP_LAMBDA {
    Place<Real> place[Dim];
    locate(job, point, values, place);
    Real direction[Dim] = {};
    if (Order == 1) read_direction(job, point, 0, direction);
    with_footprint<F, Order, Offset>(job, place, [&](const auto& footprint) WARP_LAMBDA {
      scatter_point<Real, Dim, Order>(job, job.image, launch, point, footprint, direction);
    });
  });
}

}  // namespace warp::device
