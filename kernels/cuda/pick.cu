// The modes that copy a pixel instead of blending: nearest and label. They keep every bit of any type.
#include "footprint.cuh"

namespace warp::device {

template <int Dim, class Footprint, class Offset>
WARP_INLINE void copy_nearest(const Job& job, const Point<Offset>& point, const Footprint& footprint) {
  bool unknown = false;
  if constexpr (Footprint::padded) unknown = footprint.unknown;
  for_each_channel<kGroup>(
      job.channels, point,
      [&](Offset c) {
        const auto tap = address_of<Dim>(footprint, job.image, point.plane_in(job.image, c), {});
        const Fill fill = fill_of(job, c);
        const u64 blank = unknown ? fill.unknown_bits : fill.bits;
        return tap.filled ? blank : load_bits(job.image, tap.offset);
      },
      [&](Offset c, u64 bits) { store_bits(job.out, point.offset_in(job.out, c), bits); });
}

template <int Taps, class Offset>
WARP_INLINE void store_winner(const Array& out, Offset offset, const u64 (&bits)[Taps], const float (&weight)[Taps]) {
  with_type(out.type, [&]<class T>(Tag<T>) {
    T element[Taps];
    decltype(+number(T{})) label[Taps];
    WARP_UNROLL
    for (int tap = 0; tap < Taps; ++tap) {
      element[tap] = from_bits<T>(bits[tap]);
      label[tap] = number(element[tap]);
    }
    reinterpret_cast<T*>(out.data)[offset] = vote(element, label, weight);
  });
}

template <int Dim, class Footprint, class Offset>
WARP_INLINE void vote_on_label(const Job& job, const Point<Offset>& point, const Footprint& footprint) {
  if (!point.is_own()) return;
  for (Offset c = point.slot; c < Offset(job.channels); c += point.slots) {
    u64 bits[tap_count<2, Dim>];
    float weight[tap_count<2, Dim>];
    for_each_tap<2, Dim>([&](const Tap& tap) {
      const auto address = address_of<Dim>(footprint, job.image, point.plane_in(job.image, c), tap);
      bits[tap.number] = address.filled ? fill_of(job, c).bits : load_bits(job.image, address.offset);
      weight[tap.number] = tap_weight<0>(footprint.weights, tap);
    });
    store_winner(job.out, point.offset_in(job.out, c), bits, weight);
  }
}

template <class Offset, int Dim, int ModeNumber>
__global__ void __launch_bounds__(kThreads) pick(const Job given, const Launch launch) {
  constexpr Mode mode = Mode(ModeNumber);
  static_assert(mode == Mode::nearest || mode == Mode::label);
  const Job job = specialised(given);
  for_each_point<Dim, Offset>(job, launch, [&](const Point<Offset>& point, const Stored<Dim>& values) {
    Place<float> place[Dim];
    locate(job, point, values, place);
    with_footprint<Filter<mode>, 0, Offset>(job, place, [&](const auto& footprint) {
      if constexpr (mode == Mode::nearest) copy_nearest<Dim>(job, point, footprint);
      else vote_on_label<Dim>(job, point, footprint);
    });
  });
}

}  // namespace warp::device
