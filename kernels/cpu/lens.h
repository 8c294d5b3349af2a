// What a lens does to a ray. NumPy needs twenty passes for this, and threads wait for each other between them.
#pragma once

#include <cmath>
#include <cstring>

#include "../core/job.h"

namespace warp {

// OpenCV's terms, as in warpcli/geometry/steps/lens.py. Each series has the coefficients of r², r⁴ and so on.
struct Lens {
  double numerator[4], denominator[3];  // of the radial factor
  double added[2][2];                   // to x and to y
  double p1, p2;
  double largest_square;  // past which a point is unknown

  // Writes the three rows of `out`: where each point goes, and its radial factor.
  void apply(const double* xs, const double* ys, i64 count, double* __restrict out) const {
    const bool is_rational = denominator[0] || denominator[1] || denominator[2];
    const auto apply_to = [&](i64 i, size_t bytes) __attribute__((always_inline)) {
      Pair x{}, y{};
      std::memcpy(&x, xs + i, bytes);
      std::memcpy(&y, ys + i, bytes);
      const Pair square = x * x + y * y;
      Pair factor = 1 + sum(numerator, square);
      if (is_rational) factor /= 1 + sum(denominator, square);
      const Pair gain = square > largest_square ? Pair{NAN, NAN} : factor + (2 * p2 * x + 2 * p1 * y);
      const Pair rows[] = {x * gain + sum(added[0], square), y * gain + sum(added[1], square), factor};
#pragma GCC unroll 3
      for (int row = 0; row < 3; ++row) std::memcpy(out + row * count + i, &rows[row], bytes);
    };
    for (i64 i = 0; i + 1 < count; i += 2) apply_to(i, sizeof(Pair));
    if (count % 2) apply_to(count - 1, sizeof(double));
  }

 private:
  using Pair = double __attribute__((vector_size(2 * sizeof(double))));

  template <int N>
  static Pair sum(const double (&series)[N], Pair square) {
    Pair total = series[N - 1] * square;
#pragma GCC unroll 3
    for (int k = N - 2; k >= 0; --k) total = (total + series[k]) * square;
    return total;
  }
};

}  // namespace warp
