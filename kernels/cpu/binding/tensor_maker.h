// New tensors in the shapes of others. Reading a shape in Python and passing it back takes as long as a small job.
#pragma once

#include <algorithm>
#include <numeric>

#include "views.h"

namespace warp::binding {

struct TensorMaker {
  nb::object empty_strided;  // takes a tuple of sizes, a tuple of strides and `dtype`
  nb::object dtype;
  nb::object empty_like;  // for a tensor whose elements have gaps or overlap

  // With the same strides.
  nb::object like(nb::handle tensor) const {
    const DescribedTensor given(tensor);
    return is_dense(given.shape, given.strides) ? make(given.shape, given.strides) : empty_like(tensor);
  }

  // The (batch, channels, *points) that sampling an image at some vectors gives. A batch of 1 stands for any.
  nb::object sampled(nb::handle image, nb::handle vectors, bool components_last, bool channels_last) const {
    const View pixels = view_of_tensor(image, false), points = view_of_tensor(vectors, components_last);
    Numbers shape;
    shape.count = 2 + points.axes;
    shape.at[0] = points.batches == 1 ? pixels.batches : points.batches;
    shape.at[1] = pixels.channels;
    // No kernel would run, and so the gradients would never be cleared.
    if (!shape.at[0] || !shape.at[1] || !points.pixels()) refuse("The result is empty.");
    std::reverse_copy(points.size, points.size + points.axes, shape.at + 2);
    return make(shape, dense_strides(shape, channels_last));
  }

 private:
  nb::object make(const Numbers& shape, const Numbers& strides) const {
    return empty_strided(shape.as_tuple(), strides.as_tuple(), dtype);
  }

  static Numbers dense_strides(const Numbers& shape, bool channels_last) {
    Numbers strides = shape;
    i64 stride = 1;
    const auto place = [&](int axis) {
      strides.at[axis] = stride;
      if (__builtin_mul_overflow(stride, std::max<i64>(shape.at[axis], 1), &stride)) refuse("The result is too large.");
    };
    if (channels_last) place(1);
    for (int axis = shape.count - 1; axis >= 0; --axis)
      if (axis != 1 || !channels_last) place(axis);
    return strides;
  }

  // Whether the axes can be put in an order in which each steps over all of those before it.
  static bool is_dense(const Numbers& shape, const Numbers& strides) {
    const i64 elements = std::accumulate(shape.at, shape.at + shape.count, i64(1), std::multiplies());
    for (i64 covered = 1; covered < elements;) {
      int next = 0;
      while (next < shape.count && (shape.at[next] == 1 || strides.at[next] != covered)) ++next;
      if (next == shape.count) return false;
      covered *= shape.at[next];
    }
    return elements > 0;
  }
};

}  // namespace warp::binding
