// The weights of one axis's taps, and their derivatives with respect to position.
#pragma once

#include "filters.h"
#include "padding.h"

namespace warp::WARP_TARGET {

template <class V, class F, int Order>
struct Weights {
  V of[Order + 1][F::taps];  // [derivative][tap]
  Comparison<V> whole;       // the value along this axis is the centre tap alone
};

// A derivative that jumps at a pixel centre (linear's first, cubic's second) looks to both sides there, which takes one
// more tap below. Away from a centre, the wide filter gives the same numbers as the narrow one.
template <class F>
struct Wide : F {
  using Narrow = F;
  static constexpr int taps = F::taps + 1;
  static constexpr bool wide = true;
};

template <class F, int Order>
constexpr bool has_kinks = Order >= F::kink_order;

template <class F, bool Widen>
struct Widened {
  using type = F;
};
template <class F>
struct Widened<F, true> {
  using type = Wide<F>;
};

// The filter that is right at every position, for derivatives of this order.
template <class F, int Order>
using Anywhere = typename Widened<F, has_kinks<F, Order>>::type;

// A tap of weight zero contributes nothing, even if it holds inf or NaN.
template <class V>
WARP_INLINE V weigh(V weight, V value) {
  return select(weight != V{}, weight * value, V{});
}

template <class F, int Order, class V>
WARP_INLINE Weights<V, F, Order> narrow_weights(V fraction) {
  Weights<V, F, Order> w;
  w.whole = F::spline ? Comparison<V>{} : fraction == V{};
  WARP_UNROLL
  for (int d = 0; d <= Order; ++d) F::weights(fraction, d, w.of[d]);
  return w;
}

// On a kink inside the image both sides count equally.
template <class V>
WARP_INLINE V share_of_lower_side(V fraction) {
  return select(fraction == V{}, splat<V>(0.5), V{});
}

// `lower` is how much of a wide filter's jumping derivative comes from the cell below.
template <class F, int Order, class V>
WARP_INLINE Weights<V, F, Order> weights(V fraction, V lower) {
  if constexpr (!F::wide) {
    return narrow_weights<F, Order>(fraction);
  } else {
    const auto here = narrow_weights<typename F::Narrow, Order>(fraction);
    const auto below = narrow_weights<typename F::Narrow, Order>(splat<V>(1));
    Weights<V, F, Order> w;
    w.whole = here.whole;
    WARP_UNROLL
    for (int d = 0; d <= Order; ++d) {
      WARP_UNROLL
      for (int k = 0; k < F::taps; ++k) {
        w.of[d][k] = k > 0 ? here.of[d][k - 1] : V{};
        if (d != F::kink_order) continue;
        w.of[d][k] = (1 - lower) * w.of[d][k] + (k < F::taps - 1 ? lower * below.of[d][k] : V{});
      }
    }
    return w;
  }
}

// The weights of a stencil that lies wholly inside the image.
template <class F, int Order, class V>
WARP_INLINE Weights<V, F, Order> interior_weights(V fraction) {
  return weights<F, Order>(fraction, share_of_lower_side(fraction));
}

}  // namespace warp::WARP_TARGET
