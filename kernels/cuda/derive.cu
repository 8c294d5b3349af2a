// Derivatives with respect to position, of order 1 or 2. With a cotangent, channels are summed and `out` has a
// component for each axis (reverse mode). Without one, axes are summed along a direction and `out` has the image's
// channels (forward mode). Order 2 first takes the Hessian along direction 0.
#include "footprint.cuh"

namespace warp::device {

template <class Real, int Dim>
struct Slope { Real along[Dim], cotangent; };

// `partials_of(channel)` gives that channel's Partials.
template <int Group, class Real, int Dim, int Order, class Offset, class PartialsOf>
WARP_INLINE void sum_derivatives(const Job& job, const Point<Offset>& point, PartialsOf partials_of) {
  const bool reverse = present(job.cotangent);
  Real first[Dim] = {}, last[Dim] = {}, gradient[Dim] = {};
  if (Order == 2) read_direction(job, point, 0, first);
  if (!reverse) read_direction(job, point, Order - 1, last);

  const auto slope_of = [&](Offset c) {
    Slope<Real, Dim> slope;
    slope.cotangent = reverse ? load<Real>(job.cotangent, point.offset_in(job.cotangent, c)) : 0;
    const Partials<Real, 1, Dim, Order> partials = partials_of(c);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) slope.along[a] = gradient_along<Order>(partials.of[0], first, a);
    return slope;
  };
  for_each_channel<Group>(job.channels, point, slope_of, [&](Offset c, const Slope<Real, Dim>& slope) {
    Real tangent = 0;
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) {
      gradient[a] += slope.along[a] * slope.cotangent;
      tangent += slope.along[a] * last[a];
    }
    if (!reverse) store(job.out, point.offset_in(job.out, c), tangent);
  });
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a)
    if (reverse) store(job.out, point.offset_in(job.out, a), gradient[a] * Real(position_scale(job, a)));
}

// Nearest is flat wherever the position is known.
template <int Order, class Real, int Dim>
WARP_INLINE auto flat_partials(const Place<Real> (&place)[Dim]) {
  Real zero_or_nan = 0;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) zero_or_nan += place[a].fraction;
  Partials<Real, 1, Dim, Order> partials;
  WARP_UNROLL
  for (int p = 0; p < partial_count<Dim, Order>; ++p) partials.of[0][p] = zero_or_nan;
  return partials;
}

template <class Offset, class Real, int Dim, int K, int Order>
__global__ void __launch_bounds__(kThreads) derive(const Job given, const Launch launch) {
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) {
    Place<Real> place[Dim];
    locate(job, point, values, place);
    if constexpr (K == 1) {
      sum_derivatives<1, Real, Dim, Order>(job, point, [&](Offset) { return flat_partials<Order>(place); });
    } else {
      with_footprint<K, Order, Offset>(job, place, [&]<class Footprint>(const Footprint& footprint) {
        sum_derivatives<group_for<Footprint, Dim>, Real, Dim, Order>(
            job, point, [&](Offset c) { return evaluate(job, footprint, point.plane_in(job.image, c)); });
      });
    }
  });
}

}  // namespace warp::device
