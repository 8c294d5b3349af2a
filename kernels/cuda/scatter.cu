// The adjoint of sampling: adds the cotangent, weighted as in the forward pass, to `image`.
// With order 1 it is the adjoint of the derivative along direction 0.
#include "footprint.cuh"
#include "sums.cuh"

namespace warp::device {

template <class Offset, class Real, int Dim, int K, int Order>
__global__ void __launch_bounds__(kThreads) scatter(const Job given, const Launch launch) {
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) {
    Place<Real> place[Dim];
    locate(job, point, values, place);
    Real direction[Dim] = {};
    if (Order == 1) read_direction(job, point, 0, direction);
    with_footprint<K, Order, Offset>(job, place, [&]<class Footprint>(const Footprint& footprint) {
      const auto add_channel = [&](Offset c, Real cotangent) {
        for_each_tap<Footprint::taps, Dim>([&](const Tap& tap) {
          const auto address = address_of<Dim>(footprint, job.image, point.plane_in(job.image, c), tap);
          const Real weight = tap_weight(footprint.weights, tap, direction);
          if (!address.filled && weight != 0) add_term(job.image, address.offset, weight * cotangent, launch);
        });
      };
      for_each_channel<group_for<Footprint, Dim>>(
          job.channels, point, [&](Offset c) { return load<Real>(job.cotangent, point.offset_in(job.cotangent, c)); },
          add_channel);
    });
  });
}

}  // namespace warp::device
