// The adjoint of sampling: a point's cotangent, weighted as in the forward pass, is added to each of its taps.
//
// Under a smooth field a point's row of taps is its left neighbour's, moved by one pixel. The neighbour then hands over
// its terms, which saves atomics:
//
//   lane 0    a0 a1
//   lane 1       b0 b1        adds a1 + b0
//   lane 2          c0 c1     adds b1 + c0, and c1 as nobody takes it
#pragma once

#include "footprint.cuh"
#include "sums.cuh"

namespace warp::device {

// Whether a thread hands terms to its right neighbour, and gets them from its left one.
struct Relay {
  int distance = 0;  // between the threads of neighbouring points
  bool takes = false, gives = false;

  // Nobody hands anything on.
  Relay() = default;

  // Each thread's row of taps begins at `first`, and has a tap every `step`.
  template <class Offset>
  WARP_INLINE Relay(const Point<Offset>& point, Offset first, Offset step) {
    distance = Spread(constants().spread) == Spread::neighbours ? int(point.slots) : 1;
    const Offset left_first = __shfl_up_sync(kAllLanes, first, distance);
    const int lane = lane_number();
    takes = lane >= distance && left_first + step == first;
    gives = u64(__ballot_sync(kAllLanes, takes)) >> (lane + distance) & 1;
  }

  template <class Real>
  WARP_INLINE Real from_left(Real term) const {
    const Real handed = __shfl_up_sync(kAllLanes, term, distance);
    return takes ? handed : 0;
  }
};

// Order 0 is the adjoint of the value, and Order 1 that of the derivative along a direction.
template <class Real, int Dim, int Order, class Footprint, class Offset>
class Adjoint {
  // A wide stencil's extra tap has no share in the value.
  static constexpr int kFirst = Order == 0 && Footprint::wide, kTaps = Footprint::taps - kFirst;

 public:
  WARP_INLINE Adjoint(const Array& target, const Launch& launch, const Point<Offset>& point, const Footprint& footprint)
      : target(target), launch(launch), point(point), footprint(footprint) {
    if (!relays() || !present(target)) return;
    const Offset first = footprint.start(point.plane_in(target, point.slot)).offset;
    relay = Relay(point, first, Offset(target.stride[0]));
  }

  // Every thread of the warp calls this together, as in `for_each_turn`.
  WARP_INLINE void add(Offset channel, Real cotangent, bool is_own, const Real* direction = nullptr) const {
    const Offset plane = point.plane_in(target, channel);
    for_each_tap<kTaps, Dim - 1>([&](const Tap& row) WARP_LAMBDA {
      Real term = 0;
      WARP_UNROLL
      for (int x = kTaps - 1; x >= 0; --x) {
        const Tap tap{0, {x + kFirst, row.along[0] + kFirst, row.along[1] + kFirst}};
        const auto address = address_of<Dim>(footprint, target, plane, tap);
        const Real own = is_own ? weigh(tap_weight<Order>(footprint.weights, tap, direction), cotangent) : 0;
        term = relays() && x < kTaps - 1 ? own + relay.from_left(term) : own;
        const bool handed_on = relay.gives && x > 0;
        if (!address.filled && !handed_on && term != 0) add_term(target, address.offset, term, launch);
      }
    });
  }

 private:
  const Array& target;
  const Launch& launch;
  const Point<Offset>& point;
  const Footprint& footprint;
  Relay relay;

  // A repeatable sum may not round terms together, as that would depend on which points are neighbours.
  WARP_INLINE static bool relays() { return !Footprint::padded && kTaps > 1 && Pass(constants().pass) == Pass::atomic; }
};

// Adds a point's cotangent to `target`, in all of the thread's channels.
template <class Real, int Dim, int Order, class Footprint, class Offset>
WARP_INLINE void scatter_point(const Job& job, const Array& target, const Launch& launch, const Point<Offset>& point,
                               const Footprint& footprint, const Real* direction = nullptr) {
  const Adjoint<Real, Dim, Order, Footprint, Offset> adjoint(target, launch, point, footprint);
  const auto cotangent_of = [&](Offset c)
                                WARP_LAMBDA { return load<Real>(job.cotangent, point.offset_in(job.cotangent, c)); };
  const auto add_channel = [&](Offset c, Real cotangent, bool is_own)
                               WARP_LAMBDA { adjoint.add(c, cotangent, is_own, direction); };
  for_each_turn<group_for<Footprint, Dim>>(job.channels, point, cotangent_of, add_channel);
}

}  // namespace warp::device
