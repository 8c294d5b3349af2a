// The image's values at the job's positions, in the modes that blend.
#include "footprint.cuh"
#include "../core/alpha.h"

namespace warp::device {

template <int Dim, class Footprint, class Offset>
WARP_INLINE void sample_channels(const Job& job, const Point<Offset>& point, const Footprint& footprint) {
  for_each_channel<group_for<Footprint, Dim>>(
      job.channels, point, [&](Offset c) { return evaluate(job, footprint, point, c).of[0][0]; },
      [&](Offset c, auto value) { store(job.out, point.offset_in(job.out, c), value); });
}

template <int C, class Footprint, class Offset>
WARP_INLINE void sample_by_alpha(const Job& job, const Point<Offset>& point, const Footprint& footprint) {
  const Reader<Footprint, C, Offset> reader{job, footprint, point.plane_in(job.image, 0), 0};
  auto result = interpolate_by_alpha(reader, footprint.weights);
  if constexpr (Footprint::padded) apply_blanks(job, footprint, 0, result);
  WARP_UNROLL
  for (int c = 0; c < C; ++c)
    if (point.is_own()) store(job.out, point.offset_in(job.out, c), result.of[c][0]);
}

// See copies_whole_positions.
template <class Real, int Dim, class Offset>
WARP_INLINE void copy_whole_position(const Job& job, const Point<Offset>& point, const Place<Real> (&place)[Dim]) {
  if (whole_axes(place) < Dim) return;
  const Padded<Real, Dim, Filter<Mode::nearest>, 0, Offset> pixel(job, place);
  if (pixel.blank) return;
  for_each_channel<1>(
      job.channels, point,
      [&](Offset c) {
        return load_bits(job.image, address_of<Dim>(pixel, job.image, point.plane_in(job.image, c), {}).offset);
      },
      [&](Offset c, u64 bits) { store_bits(job.out, point.offset_in(job.out, c), bits); });
}

// The heaviest kernels ask for room for just one block, or the compiler spills registers to fit more.
template <class Real, int ModeNumber, int Weighted>
constexpr int kLeastBlocks = Weighted || (sizeof(Real) == 8 && Filter<Mode(ModeNumber)>::spline);

// Weighted is the number of channels if the last is an alpha that weighs the others, and otherwise 0.
template <class Offset, class Real, int Dim, int ModeNumber, int Weighted>
__global__ void __launch_bounds__(kThreads, (kLeastBlocks<Real, ModeNumber, Weighted>))
    sample(const Job given, const Launch launch) {
  using F = Filter<Mode(ModeNumber)>;
  static_assert(!F::copies);
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) {
    Place<Real> place[Dim];
    locate(job, point, values, place);
    with_footprint<F, 0, Offset>(job, place, [&]<class Footprint>(const Footprint& footprint) {
      if constexpr (Weighted > 0) sample_by_alpha<Weighted>(job, point, footprint);
      else sample_channels<Dim>(job, point, footprint);
    });
    if (copies_whole_positions<F>(job)) copy_whole_position(job, point, place);
  });
}

}  // namespace warp::device
