// Walking a thread's points, and finding where each lies in the image.
#pragma once

#include "memory.cuh"

namespace warp::device {

// The same padding, in a form from which the compiler sees whether it repeats.
template <bool Repeating>
WARP_INLINE Padding known_padding(Padding given) {
  Padding known = Repeating ? Padding::wrap : Padding::zeros;
#define WARP_KEEP(name) \
  if constexpr (repeats(Padding::name) == Repeating) known = given == Padding::name ? Padding::name : known;
  WARP_PADDINGS(WARP_KEEP)
#undef WARP_KEEP
  return known;
}

// The same job, with the constants written over it. Branches on them then fold away, in core code too.
WARP_INLINE Job specialised(Job job) {
  const Constants known = constants();
  job.image.type = Type(known.types.image);
  job.out.type = Type(known.types.out);
  job.values.type = Type(known.types.values);
  job.base.type = Type(known.types.base);
  job.cotangent.type = Type(known.types.cotangent);
  job.direction[0].type = Type(known.types.direction[0]);
  job.direction[1].type = Type(known.types.direction[1]);
  job.form = Form(known.form);
  job.mode = Mode(known.mode);
  if (known.channels) job.channels = known.channels;
  if (known.dense_rows) job.image.stride[0] = 1;
  WARP_UNROLL
  for (int c = 1; c < kFills; ++c)
    if (!known.fills_differ) job.fill[c] = job.fill[0];
  // With the image's own strides, the compiler sees that the two share their offsets.
  char* const gradient = job.image_gradient.data;
  job.image_gradient = typed(job.image, known.types.image_gradient);
  job.image_gradient.data = gradient;
  WARP_UNROLL
  for (int a = 0; a < kMaxDims; ++a) {
    Axis& axis = job.axis[a];
    if (Repeats(known.repeats[a]) == Repeats::yes) axis.padding = known_padding<true>(axis.padding);
    if (Repeats(known.repeats[a]) == Repeats::no) axis.padding = known_padding<false>(axis.padding);
    if (!known.holds_box) axis = {axis.size, axis.padding, 0, axis.size};
  }
  return job;
}

// A point's vector as it lies in memory. Nothing waits for the load until this is decoded.
template <int Dim>
struct Stored {
  u64 bits[Dim];
};

template <int Dim, class Offset>
WARP_INLINE Stored<Dim> load_vector(const Array& array, const Point<Offset>& point) {
  Stored<Dim> vector{};
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a)
    if (present(array)) vector.bits[a] = load_bits(array, point.offset_in(array, a));
  return vector;
}

// Calls `visit(point, values)`, on all of a warp's threads together. The next point's values are on their way
// meanwhile, which hides one of the two trips to memory that each point needs.
template <int Dim, class Offset, class Visit>
WARP_INLINE void for_each_point(const Job& job, const Launch& launch, Visit visit) {
  Point<Offset> point = first_point<Offset>(job.points, launch);
  Stored<Dim> coming = load_vector<Dim>(job.values, point);
  _Pragma("unroll 1")
  for (; __any_sync(kAllLanes, point.is_own()); point = point.next(launch)) {
    const Stored<Dim> values = coming;
    if (point.rows > 1) coming = load_vector<Dim>(job.values, point.next(launch));
    visit(point, values);
  }
}

template <class Offset>
WARP_INLINE int index_along(const Job& job, const Point<Offset>& point, int axis) {
  return int(job.origin[axis]) + int(point.at[axis]);
}

// In pixels; under Form::displacement, still without the index.
template <int Dim, class Offset>
WARP_INLINE void read_position(const Job& job, const Point<Offset>& point, const Stored<Dim>& stored,
                               double (&position)[Dim]) {
  double values[Dim], base[Dim];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    values[a] = decode<double>(job.values.type, stored.bits[a]);
    position[a] = job.form == Form::scaled ? Normalisation(job, a).pixels(values[a]) : values[a];
  }
  if (job.form < Form::affine) return;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a)
    base[a] = present(job.base) ? load<double>(job.base, point.offset_in(job.base, a)) : index_along(job, point, a);
  transform(job, values, base, position);
}

template <class Real, class Position, class Offset>
WARP_INLINE Place<Real> place_along(const Job& job, const Point<Offset>& point, int axis, Position position) {
  Place<Position> place = split(position, job.axis[axis]);
  if (job.form == Form::displacement) place.cell += index_along(job, point, axis);
  if (job.mode == Mode::nearest) place = nearest(place, job.axis[axis], job.ties_to_even);
  return {place.cell, narrow_fraction<Real>(place.fraction)};
}

// Without doubles, which most GPUs are 64 times slower at. Says whether the values allowed it.
template <int Dim>
WARP_INLINE bool locate_on_grid(const Job& job, const Stored<Dim>& stored, Place<float> (&place)[Dim]) {
  float values[Dim];
  bool exact = true;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    values[a] = decode<float>(job.values.type, stored.bits[a]);
    exact &= fits_floats(values[a], job.float_scale[a]);
  }
  if (!exact) return false;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) {
    const FloatScale& scale = job.float_scale[a];
    const bool snaps = job.values.type == Type::f32;
    place[a] = snaps ? place_in_floats(values[a], scale) : unsnapped_place_in_floats(values[a], scale);
    if (job.mode != Mode::nearest) continue;
    place[a].fraction = fraction_for_nearest(place[a], values[a], scale);
    place[a] = nearest(place[a], job.axis[a], job.ties_to_even);
  }
  return true;
}

template <class Real, int Dim, class Offset>
WARP_INLINE void locate(const Job& job, const Point<Offset>& point, const Stored<Dim>& stored,
                        Place<Real> (&place)[Dim]) {
  const Type type = job.values.type;
  const bool in_floats = same_type<Real, float> && type >= Type::f16 && type <= Type::f32;
  if constexpr (same_type<Real, float>) {
    if (in_floats && job.form == Form::scaled && locate_on_grid(job, stored, place)) return;
  }
  if (in_floats && job.form <= Form::absolute) {
    WARP_UNROLL
    for (int a = 0; a < Dim; ++a) place[a] = place_along<Real>(job, point, a, decode<Real>(type, stored.bits[a]));
    return;
  }
  double position[Dim];
  read_position(job, point, stored, position);
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) place[a] = place_along<Real>(job, point, a, position[a]);
}

template <class Real, int Dim>
WARP_INLINE int whole_axes(const Place<Real> (&place)[Dim]) {
  int count = 0;
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a) count += place[a].fraction == 0;
  return count;
}

// One of the job's directions, in pixels.
template <class Real, int Dim, class Offset>
WARP_INLINE void read_direction(const Job& job, const Point<Offset>& point, int which, Real (&direction)[Dim]) {
  const Array& array = job.direction[which];
  WARP_UNROLL
  for (int a = 0; a < Dim; ++a)
    direction[a] = load<Real>(array, point.offset_in(array, a)) * Real(position_scale(job, a));
}

}  // namespace warp::device
