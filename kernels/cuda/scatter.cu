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
    with_footprint<F, Order, Offset>(job, place, [&]<class Footprint>(const Footprint& footprint) WARP_LAMBDA {
      const Adjoint<Real, Dim, Order, Footprint, Offset> adjoint(job.image, launch, point, footprint);
      const auto cotangent_of = [&](Offset c) WARP_LAMBDA {
        return load<Real>(job.cotangent, point.offset_in(job.cotangent, c));
      };
      const auto add_channel = [&](Offset c, Real cotangent, bool is_own)
                                   WARP_LAMBDA { adjoint.add(c, cotangent, is_own, direction); };
      for_each_turn<group_for<Footprint, Dim>>(job.channels, point, cotangent_of, add_channel);
    });
  });
}

}  // namespace warp::device
