// A point's stencil, spread over lanes that hold channels.
#pragma once

#include "../edge.h"
#include "../../core/interpolate.h"

namespace warp::WARP_TARGET {

// `spread` takes a vector of points to a vector of channels.
template <class V, class F, int Order, int Dim, class Spread>
WARP_INLINE void spread_weights(const Weights<V, F, Order> (&given)[Dim], Spread spread,
                                Weights<V, F, Order> (&weights)[Dim]) {
  constexpr int K = F::taps;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    weights[a].whole = spread(given[a].whole);
    WARP_UNROLL
    for (int n = 0; n < (Order + 1) * K; ++n) weights[a].of[n / K][n % K] = spread(given[a].of[n / K][n % K]);
  }
}

// The channels of a pixel lie side by side, as elements of type T.
template <class T, class V, int Dim, class F, int Order, bool Finite = false>
class Point {
  static constexpr int K = F::taps, kTaps = tap_count<K, Dim>;

 public:
  // Takes lane `l` of the weights. `pixel_of(tap)` gives the pixel that a tap reads.
  template <class PixelOf>
  WARP_INLINE Point(const Weights<V, F, Order> (&given)[Dim], int l, PixelOf pixel_of) {
    spread_weights(given, [&]<class Lanes>(const Lanes& lanes) WARP_LAMBDA { return splat<Lanes>(lanes[l]); }, weights);
    WARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) taps[tap] = pixel_of(tap);
  }

  // In the channels from `first` on.
  WARP_INLINE auto evaluate(i64 first) const {
    const auto value = [&](int tap) WARP_LAMBDA { return load_as<V>(taps[tap] + first); };
    return interpolate(TapsByNumber<V, K, Finite, decltype(value)>{value}, weights);
  }

 private:
  Weights<V, F, Order> weights[Dim];
  const T* taps[kTaps];
};

template <class Real>
constexpr int kPerQuad = sizeof(Quad) / sizeof(Real);

// Pixels of up to 16 bytes take a quad of lanes each, so a vector holds several. This stores the values of all the
// points that have `given` weights, a pixel every `step`. `pixel_of(l, tap)` gives the pixel that a tap of lane l
// reads.
template <bool Finite, class Real, class F, int Dim, class PixelOf>
WARP_INLINE void sample_in_quads(const Weights<Vector<Real>, F, 0> (&given)[Dim], PixelOf pixel_of, Real* to,
                                 i64 step) {
  using V = Vector<Real>;
  constexpr int per_quad = kPerQuad<Real>;
  V result[per_quad];
  const auto sample = [&]<int Place>(Constant<Place>) WARP_LAMBDA {
    const auto source = [](int l) { return l / kPerQuad<Real> * kPerQuad<Real> + Place; };
    Weights<V, F, 0> weights[Dim];
    spread_weights(given, [&](auto lanes) WARP_LAMBDA { return shuffle(lanes, lanes, source); }, weights);
    const auto value = [&](int tap) WARP_LAMBDA {
      return V(
          from_quads([&](int word) WARP_LAMBDA { return load<Quad>(pixel_of(word / 4 * per_quad + Place, tap)); }));
    };
    result[Place] = interpolate(TapsByNumber<V, F::taps, Finite, decltype(value)>{value}, weights).of[0][0];
  };
  [&]<int... Place>(std::integer_sequence<int, Place...>)
      WARP_LAMBDA { (sample(Constant<Place>{}), ...); }(std::make_integer_sequence<int, per_quad>{});
  store_quads(to, step, result);
}

}  // namespace warp::WARP_TARGET
