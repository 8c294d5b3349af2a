#include "patches.h"

namespace warp::WARP_TARGET {
namespace {

// Calls `read(Constant<Count>{}, first)` for parts of a run that cover its `length` elements, in the widest loads. The
// last part may be too long, so it goes first and the others write over its surplus. One element is read exactly.
template <class T, class V, class Read>
WARP_INLINE void for_each_part(int length, Read read) {
  constexpr bool in_words = same_type<V, Floats> && is_read_in_words<T>;
  constexpr int widest = in_words || (same_type<T, double> && !same_type<V, Floats>) ? 16 / sizeof(T) : 1;
  int rest = length % widest;
  if (rest > widest / 2) rest = 0;
  if constexpr (widest > 1) {
    if (rest == 1) read(Constant<1>{}, length - rest);
  }
  if constexpr (widest > 4) {
    if (rest > 1 && rest <= widest / 4) read(Constant<widest / 4>{}, length - rest);
  }
  if constexpr (widest > 2) {
    if (rest > widest / 4) read(Constant<widest / 2>{}, length - rest);
  }
  for (int part = (length - rest + widest - 1) / widest - 1; part >= 0; --part) read(Constant<widest>{}, part * widest);
}

template <int Count, class T, class Offset, class V>
WARP_INLINE void read_part(const T* from, const Offset* offsets, V* to, i64 spacing) {
  V element[Count];
  gather<Count>(from, offsets, element);
  WARP_UNROLL
  for (int n = 0; n < Count; ++n) to[n * spacing] = element[n];
}

template <class T, class V>
void read_runs_of(const char* plane, const int* __restrict offsets, const StencilRuns& __restrict runs, int channels,
                  V* __restrict patch) {
  for_each_part<T, V>(runs.taps * channels, [&]<int Count>(Constant<Count>, int first) WARP_LAMBDA {
    const T* from = reinterpret_cast<const T*>(plane) + first;
    V* to = patch + first * runs.spacing;
    for (int run = 0; run < runs.count; ++run) {
      const T* start = as_one_value(from + runs.start[run]);
      read_part<Count>(start, offsets, to + runs.first_tap[run] * channels, runs.spacing);
    }
  });
}

template <class T, class Real>
void read_taps_of(const char* plane, const EdgeTap<Real>* taps, int count, int channels, Vector<Real>* patch) {
  if (channels < 1 || channels > 4) __builtin_unreachable();
  for_each_part<T, Vector<Real>>(channels, [&]<int Count>(Constant<Count>, int first) WARP_LAMBDA {
    for (int tap = 0; tap < count; ++tap)
      read_part<Count>(reinterpret_cast<const T*>(plane) + first, taps[tap].offset, patch + tap * channels + first, 1);
  });
}

}  // namespace

template <class Real>
PatchReader<Real>::PatchReader(const Job& job, int width, int most_channels)
    : job(job), channel_bytes(job.image.channel * size_of(job.image.type)),
      last_offset(last_offset_to_overread(job, 1, kOverread)),
      side_by_side(job.image.channel == 1 && job.channels > 1 && most_channels > 1) {
  // Channels that are read in several groups leave gaps between a group's taps.
  const i64 pixel = side_by_side ? job.channels : 1;
  const bool has_gaps = pixel > most_channels;
  int size[kMaxDims] = {1, 1, 1}, tap_step[kMaxDims] = {};
  for (int a = 0; a < job.ndim; tap_total *= width, ++a) {
    has_fill |= job.axis[a].padding == Padding::zeros;
    tap_step[a] = tap_total;
    const bool runs_along = runs.taps == 1 && !has_gaps && job.image.stride[a] == pixel && (a == 0 || pixel == 1);
    size[a] = runs_along ? 1 : width;
    if (!runs_along) continue;
    runs.taps = width;
    runs.spacing = tap_total;
  }
  for (int z = 0; z < size[2]; ++z)
    for (int y = 0; y < size[1]; ++y)
      for (int x = 0; x < size[0]; ++x, ++runs.count) {
        runs.start[runs.count] = x * job.image.stride[0] + y * job.image.stride[1] + z * job.image.stride[2];
        runs.first_tap[runs.count] = x + y * tap_step[1] + z * tap_step[2];
      }
  with_type(job.image.type, [&]<class T>(Tag<T>) {
    read_runs = read_runs_of<T, V>;
    read_taps = read_taps_of<T, Real>;
  });
}

template <class Real>
PatchView<Vector<Real>> PatchReader<Real>::read_inside(const char* planes, int channels, const int* offsets,
                                                       V* patch) const {
  if (side_by_side) {
    read_runs(planes, offsets, runs, channels, patch);
    return {patch, channels, 1};
  }
  for (int c = 0; c < channels; ++c) read_runs(planes + c * channel_bytes, offsets, runs, 1, patch + c * tap_total);
  return {patch, 1, tap_total};
}

template <class Real>
PatchView<Vector<Real>> PatchReader<Real>::read_edge(const char* planes, Range channels, const EdgeTap<Real>* taps,
                                                     Int<V> furthest, V* patch) const {
  const int count = int(length(channels)), total = tap_total;
  const bool together = side_by_side && !any(furthest > last_offset);
  const PatchView<V> view{patch, together ? count : 1, together ? 1 : total};
  if (together) read_taps(planes, taps, total, count, patch);
  for (int c = 0; !together && c < count; ++c) read_taps(planes + c * channel_bytes, taps, total, 1, patch + c * total);
  for (int c = 0; has_fill && c < count; ++c) {
    const V fill = splat<V>(fill_of(job, channels.begin + c).value);
    V* value = patch + c * view.channel_step;
    for (int tap = 0; tap < total; ++tap, value += view.tap_step)
      *value = select(load<Mask<V>>(taps[tap].filled), fill, *value);
  }
  return view;
}

template class PatchReader<float>;
template class PatchReader<double>;

}  // namespace warp::WARP_TARGET
