// Colour weighted by alpha, so that transparent pixels and the fill leave no dark fringe.
#pragma once

#include "interpolate.h"

namespace warp::WARP_TARGET {

template <class Source>
struct Premultiplied : Source {
  template <class V, int K>
  WARP_INLINE void read(const typename Source::Cursor& row, V (&taps)[K][Source::channels]) const {
    Source::read(row, taps);
    WARP_UNROLL
    for (int k = 0; k < K; ++k) {
      WARP_UNROLL
      for (int c = 0; c < Source::channels - 1; ++c) taps[k][c] *= taps[k][Source::channels - 1];
    }
  }
};

// The Source reads all of a pixel's channels, alpha last.
template <class Source, class V, class F, int Dim>
WARP_INLINE auto interpolate_by_alpha(const Source& source, const Weights<V, F, 0> (&weights)[Dim]) {
  constexpr int colours = Source::channels - 1;
  auto result = interpolate(Premultiplied<Source>{source}, weights);
  const V alpha = result.of[colours][0];
  WARP_UNROLL
  for (int c = 0; c < colours; ++c) result.of[c][0] /= alpha;

  // Plain colour keeps a whole pixel exact, and is all that a transparent result has.
  Comparison<V> whole = weights[0].whole;
  WARP_UNROLL
  for (int a = 1; a < Dim; ++a) whole = whole & weights[a].whole;
  const Comparison<V> unweighted = whole | !(alpha > V{});
  if (any(unweighted)) {
    const auto plain = interpolate(source, weights);
    WARP_UNROLL
    for (int c = 0; c < colours; ++c) result.of[c][0] = select(unweighted, plain.of[c][0], result.of[c][0]);
  }
  return result;
}

}  // namespace warp::WARP_TARGET
