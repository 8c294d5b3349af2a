// Sampling by an affine theta, between normalised coordinates. warpcli/backends/affine_jobs.py packs the job.
//
// A position is the sum of two parts: one that changes only along a row, and one that changes only from row to row.
// The sampling kernels add the two as they go, so no grid is stored.
//
//   kernel          given                                  out, in doubles
//   affine_parts    theta (batch, ndim, ndim + 1)          the parts (batch, ndim, columns + rows)
//   affine_moments  slopes (batch, ndim, rows, columns)    each row's term of theta's gradient
#pragma once

#include "elements.h"

namespace warp {

struct AffineAxis {
  i64 points;
  double steps;      // between the points at -1 and at 1
  double span;       // the image's pixels between -1 and 1
  double centre;     // of the image
  double tolerance;  // in half pixels
};

struct AffineJob {
  Array given, out;
  i64 ndim;
  i64 first_row, rows;  // of the points, counted through all slices
  AffineAxis axis[kMaxDims];
};

}  // namespace warp

namespace warp::WARP_TARGET {

WARP_INLINE double coordinate(const AffineAxis& axis, i64 point) {
  return double(2 * point + 1 - axis.points) / axis.steps;
}

// As on a grid, a position within the tolerance of a pixel's centre is that centre. The image's centre is a pixel's
// centre or lies half way between two, so each part is snapped to halves.
WARP_INLINE double snapped_pixels(double halves, const AffineAxis& axis) {
  const double whole = (halves + 0x1.8p52) - 0x1.8p52, rest = halves - whole;
  return (abs(rest) <= axis.tolerance ? whole : whole + rest) / 2;
}

// The row of theta that gives the position along `axis`.
struct ThetaRow {
  double gain[kMaxDims] = {}, shift = 0;
  AffineAxis axis;

  // `read(k)` gives the row's k-th number.
  template <class Read>
  WARP_INLINE ThetaRow(const AffineJob& job, const AffineAxis& axis, Read read) : shift(read(job.ndim)), axis(axis) {
    WARP_UNROLL
    for (int k = 0; k < kMaxDims; ++k)
      if (k < job.ndim) gain[k] = read(k);
  }

  WARP_INLINE double column_part(double x) const { return snapped_pixels(gain[0] * (axis.span * x), axis); }

  WARP_INLINE double row_part(double y, double z) const {
    const double halves = gain[1] * (axis.span * y) + gain[2] * (axis.span * z) + shift * axis.span;
    return axis.centre + snapped_pixels(halves, axis);
  }
};

// Of some of a row's slopes: their sum, and the sum of each times its doubled distance from the row's middle.
template <class V>
struct Moments {
  V sum{}, weighted{};

  WARP_INLINE void add(V slope, V doubled_distance) {
    sum += slope;
    weighted += slope * doubled_distance;
  }
};

// Writes a whole row's terms, for the row of theta that gives the position along `axis`.
WARP_INLINE void store_terms(const AffineJob& job, const AffineAxis& axis, Moments<double> row, double y, double z,
                             double* terms) {
  const double scale = axis.span / 2, sum = row.sum * scale;
  const i64 step = job.out.stride[1];
  terms[0] = row.weighted * scale / job.axis[0].steps;
  terms[step] = sum * y;
  if (job.ndim == 3) terms[2 * step] = sum * z;
  terms[job.ndim * step] = sum;
}

}  // namespace warp::WARP_TARGET
