// Derivatives with respect to position, of order 1 or 2. With a cotangent, channels are summed and `out` has a
// component for each axis (reverse mode). Without one, axes are summed along a direction and `out` has the image's
// channels (forward mode). Order 2 first takes the Hessian along direction 0.
//
// With an `image_gradient` this is the whole backward pass, which reads the field and the cotangent once.
#include "adjoint.cuh"

namespace warp::device {

constexpr int kSummingSlots = 8;  // the neighbours that share a point in reverse mode, if any do

template <class Real, int Dim>
struct Slope {
  Real along[Dim], cotangent;
};

// Adds the term of each thread that shares the point. They come in the order of their channels, as on the CPU.
template <class Real, class Offset>
WARP_INLINE void add_in_order(Real& sum, Real term, const Point<Offset>& point) {
  if (Spread(constants().spread) == Spread::none) {
    sum += term;
  } else {
    WARP_UNROLL
    for (int slot = 0; slot < kSummingSlots; ++slot) sum += __shfl_sync(kAllLanes, term, slot, kSummingSlots);
  }
}

// Nearest is flat wherever the position is known, whatever the cotangent and the directions hold.
template <int Order, class Real, int Dim, class Footprint, class Offset>
WARP_INLINE void derive_flat_point(const Job& job, const Launch& launch, const Point<Offset>& point,
                                   const Place<Real> (&place)[Dim], const Footprint& footprint) {
  Real zero_or_nan = 0;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) zero_or_nan += place[a].fraction;
  const Offset components = present(job.cotangent) ? Dim : Offset(job.channels);
  for (Offset c = point.slot; point.is_own() && c < components; c += point.slots)
    store(job.out, point.offset_in(job.out, c), zero_or_nan);
  if (Order == 1 && present(job.image_gradient))
    scatter_point<Real, Dim, 0>(job, job.image_gradient, launch, point, footprint);
}

template <int Order, class Real, int Dim, class Footprint, class Offset>
WARP_INLINE void derive_point(const Job& job, const Launch& launch, const Point<Offset>& point,
                              const Footprint& footprint) {
  constexpr int kInFlight = group_for<Footprint, Dim>;
  const Array cotangent = typed(job.cotangent, constants().types.cotangent);
  const Array out = typed(job.out, constants().types.out);
  const Array image_gradient = typed(job.image_gradient, constants().types.image_gradient);
  const bool reverse = present(cotangent);
  Real first[Dim] = {};
  if (Order == 2) read_direction(job, point, 0, first);

  const auto slope_of = [&](Offset c) WARP_LAMBDA {
    Slope<Real, Dim> slope;
    slope.cotangent = reverse ? load<Real>(cotangent, point.offset_in(cotangent, c)) : 0;
    const Partials<Real, 1, Dim, Order> partials = evaluate(job, footprint, point, c);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) slope.along[a] = gradient_along<Order>(partials.of[0], first, a);
    return slope;
  };

  if (!reverse) {
    Real last[Dim];
    read_direction(job, point, Order - 1, last);
    const auto store_tangent = [&](Offset c, const Slope<Real, Dim>& slope) WARP_LAMBDA {
      Real tangent = 0;
      WARP_UNROLL
      for (int a = 0; a < Dim; ++a) tangent += slope.along[a] * last[a];
      store(out, point.offset_in(out, c), tangent);
    };
    return for_each_channel<kInFlight>(job.channels, point, slope_of, store_tangent);
  }

  Real gradient[Dim] = {};
  const Adjoint<Real, Dim, 0, Footprint, Offset> adjoint(image_gradient, launch, point, footprint);
  const auto add_channel = [&](Offset c, const Slope<Real, Dim>& slope, bool is_own) WARP_LAMBDA {
    if (Order == 1 && present(image_gradient)) adjoint.add(c, slope.cotangent, is_own);
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) add_in_order(gradient[a], is_own ? slope.along[a] * slope.cotangent : 0, point);
  };
  for_each_turn<kInFlight>(job.channels, point, slope_of, add_channel);
  if (point.slot > 0 || !point.is_own()) return;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) store(out, point.offset_in(out, a), gradient[a] * Real(position_scale(job, a)));
}

template <class Offset, class Real, int Dim, int ModeNumber, int Order>
__global__ void __launch_bounds__(kThreads) derive(const Job given, const Launch launch) {
  using F = Filter<Mode(ModeNumber)>;
  static_assert(F::differentiable);
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) WARP_LAMBDA {
    Place<Real> place[Dim];
    locate(job, point, values, place);
    with_footprint<F, Order, Offset>(job, place, [&](const auto& footprint) WARP_LAMBDA {
      if constexpr (F::taps == 1) derive_flat_point<Order>(job, launch, point, place, footprint);
      else derive_point<Order, Real, Dim>(job, launch, point, footprint);
    });
  });
}

}  // namespace warp::device
