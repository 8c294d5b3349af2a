#include "edge.h"

namespace warp::WARP_TARGET {

template <class Real>
void read_taps(const Job& job, const char* plane, i64 channel, const EdgeTap<Real>* taps, int count,
               Vector<Real>* values) {
  using V = Vector<Real>;
  const V fill = splat<V>(fill_of(job, channel).value);
  with_type(job.image.type, [&]<class T>(Tag<T>) {
    for (int tap = 0; tap < count; ++tap) {
      V value;
      gather<1>(reinterpret_cast<const T*>(plane), taps[tap].offset, &value);
      values[tap] = select(load<Mask<V>>(taps[tap].filled), fill, value);
    }
  });
}

template void read_taps(const Job&, const char*, i64, const EdgeTap<float>*, int, Vector<float>*);
template void read_taps(const Job&, const char*, i64, const EdgeTap<double>*, int, Vector<double>*);

}  // namespace warp::WARP_TARGET
