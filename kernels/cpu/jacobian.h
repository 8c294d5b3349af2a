// The determinant of a chain's slopes, from differences of the positions that it gives to the pixels of a grid.
#pragma once

#include <array>
#include <cmath>

#include "../core/job.h"

namespace warp {

// Positions (Dim, z, y, x) in C order, with kReach pixels around those whose slopes are wanted. NaN is unknown.
template <int Dim>
class Differences {
 public:
  static constexpr int kReach = 2;
  using Slopes = std::array<double, Dim>;
  using Matrix = std::array<Slopes, Dim>;  // by axis of the grid

  // `size` counts the wanted pixels, x first. The slopes that `given` holds, unless they are NaN, are not measured.
  Differences(const double* positions, const std::array<i64, kMaxDims>& size, const Matrix& given)
      : first(positions), size(size), given(given) {
    for (int a = 0; a < Dim; ++a) {
      stride[a] = plane;
      first += kReach * plane;
      plane *= size[a] + 2 * kReach;
    }
  }

  // Writes each determinant over `unit`, or NaN where that is unknown or infinite.
  void write_determinants(double unit, float* to) const {
    for (i64 z = 0; z < size[2]; ++z)
      for (i64 y = 0; y < size[1]; ++y)
        for (i64 x = 0; x < size[0]; ++x) *to++ = at(first + x + y * stride[1] + z * stride[2], unit);
  }

 private:
  const double* first;
  const std::array<i64, kMaxDims> size;
  const Matrix given;
  i64 stride[kMaxDims] = {}, plane = 1;

  float at(const double* pixel, double unit) const {
    for (int c = 0; c < Dim; ++c)
      if (std::isnan(pixel[c * plane])) return NAN;
    const float usual = float(determinant(five_point_slopes(pixel)) / unit);
    return usual > 0 && std::isfinite(usual) ? usual : with_care(pixel, unit);
  }

  // Beside an edge, a gap or a fold.
  __attribute__((noinline)) float with_care(const double* pixel, double unit) const {
    float value = float(determinant(slopes_at<true>(pixel)) / unit);
    if (value <= 0) {  // five points overshoot beside a tear, and would show a fold where there is none
      const float narrow = float(determinant(slopes_at<false>(pixel)) / unit);
      if (narrow > 0) value = narrow;
    }
    return std::isfinite(value) ? value : NAN;
  }

  static double five_point_slope(const double* p, i64 step) {
    return (8 * (p[step] - p[-step]) + p[-2 * step] - p[2 * step]) * (1.0 / 12);
  }

  Matrix five_point_slopes(const double* pixel) const {
    Matrix slopes;
#pragma GCC unroll 9
    for (int n = 0; n < Dim * Dim; ++n)
      slopes[n / Dim][n % Dim] = five_point_slope(pixel + n % Dim * plane, stride[n / Dim]);
    return slopes;
  }

  template <bool FivePoint>
  Matrix slopes_at(const double* pixel) const {
    Matrix slopes = given;
    for (int a = 0; a < Dim; ++a)
      for (int c = 0; c < Dim && std::isnan(given[a][0]); ++c) {
        const double* p = pixel + c * plane;
        const double slope = FivePoint ? five_point_slope(p, stride[a]) : NAN;
        slopes[a][c] = std::isnan(slope) ? narrower_slope(p, stride[a]) : slope;
      }
    return slopes;
  }

  // Over three points, or else the best that the known pixels give.
  static double narrower_slope(const double* p, i64 step) {
    const double far_below = p[-2 * step], below = p[-step], here = p[0], above = p[step], far_above = p[2 * step];
    for (const double slope : {(above - below) / 2, (4 * above - 3 * here - far_above) / 2,
                               (3 * here - 4 * below + far_below) / 2, above - here})
      if (!std::isnan(slope)) return slope;
    return here - below;
  }

  static double determinant(const Matrix& m) {
    if constexpr (Dim == 1) return m[0][0];
    else if constexpr (Dim == 2) return m[0][0] * m[1][1] - m[0][1] * m[1][0];
    else
      return m[0][0] * (m[1][1] * m[2][2] - m[1][2] * m[2][1]) + m[0][1] * (m[1][2] * m[2][0] - m[1][0] * m[2][2]) +
             m[0][2] * (m[1][0] * m[2][1] - m[1][1] * m[2][0]);
  }
};

}  // namespace warp
