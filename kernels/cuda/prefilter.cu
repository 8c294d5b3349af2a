// B-spline coefficients along `filter_axis`. Along that axis, point i of `out` lies at pixel origin + i of the image.
#include "positions.cuh"
#include "../core/prefilter.h"

namespace warp::device {

template <class Offset, class Real, int Along>
__global__ void __launch_bounds__(kThreads) prefilter(const Job given, const Launch launch) {
  const Job job = specialised(given);
  const Axis& axis = job.axis[Along];
  for (auto point = first_point<Offset>(job.points, launch); point.rows > 0; point = point.next(launch)) {
    const auto coefficient = [&](Offset c) {
      return prefiltered<Real>([&](int shift) {
        int pixel[1];
        pad(index_along(job, point, Along) + shift, tap_padding(axis, true), int(axis.size), pixel);
        Point<Offset> source = point;
        source.at[Along] = held_index(pixel[0], axis);
        return pixel[0] == kFilled ? Real(fill_of(job, c).value)
                                   : load<Real>(job.image, source.offset_in(job.image, c));
      });
    };
    for_each_channel<1>(job.channels, point, coefficient,
                        [&](Offset c, Real value) { store(job.out, point.offset_in(job.out, c), value); });
  }
}

}  // namespace warp::device
