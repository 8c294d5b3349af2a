// The modes that copy a pixel instead of blending: nearest and label. They keep every bit of any type.
#include "edge.h"
#include "interior.h"

namespace warp::WARP_TARGET {
namespace {

template <class T>
WARP_INLINE T* first_element(const Array& array, i64 offset) {
  return reinterpret_cast<T*>(array.data) + offset;
}

template <int Size>
struct Bytes {
  char byte[Size];
};

// Where a point's result is copied from, for vectors at the edge.
struct Picks {
  Line<i64> offset;
  Line<int> blank, unknown;
};

// The results outside and at NaN positions, as pixels. They go on long enough to be copied from any channel on.
struct BlankPixels {
  char outside[kFills * 8 + 16], unknown[kFills * 8 + 16];

  explicit BlankPixels(const Job& job) {
    const int size = size_of(job.image.type);
    for (int c = 0; c * size < int(sizeof outside); ++c) {
      __builtin_memcpy(outside + c * size, &job.fill[c % kFills].bits, size);
      __builtin_memcpy(unknown + c * size, &job.fill[c % kFills].unknown_bits, size);
    }
  }
};

// Copies pixels of `Size` bytes, each made of whole elements of `element_size`.
template <int Size, int Lanes>
void copy_pixels(const Job& job, const char* from, char* __restrict to, int count, const Sorted& sorted,
                 const Picks& picks, const char* const (&constant)[2]) {
  const i64 element_size = Size % 2 ? 1 : size_of(job.image.type), step = job.out.stride[0] * element_size;
  const i64 row = job.image.stride[1] * element_size, slice = job.image.stride[2] * element_size;
  for (const int first : sorted.inside) {
    const auto pixel = [&](int l) WARP_LAMBDA { return from + sorted.offset[first + l] * element_size; };
    if (job.ndim == 3) prefetch_taps<3, 1, Lanes, Size>(pixel, {0, row, slice});
    else prefetch_taps<2, 1, Lanes, Size>(pixel, {0, row, slice});
    prefetch<Size * Lanes>(to + (first + kBlock) * step);
    const auto copy = [&](int l) { store(to + (first + l) * step, load<Bytes<Size>>(pixel(l))); };
    if (first + Lanes <= count) {
      WARP_UNROLL
      for (int l = 0; l < Lanes; ++l) copy(l);
    } else {
      for (int l = 0; first + l < count; ++l) copy(l);
    }
  }
  for (const int first : sorted.edge) {
    for (int i = first; i < at_most(first + Lanes, count); ++i) {
      const char* source = picks.blank[i] ? constant[picks.unknown[i] & 1] : from + picks.offset[i] * element_size;
      store(to + i * step, load<Bytes<Size>>(source));
    }
  }
}

template <class Real, int Dim>
WARP_INLINE void find_edge_picks(const Job& job, const Located<Real>& located, int i, Picks& picks) {
  const Edge<Real, Dim, Filter<Mode::nearest>, 0> edge(job, located, i);
  if (!edge.all_blank()) __builtin_memcpy(&picks.offset[i], edge.taps[0].offset, sizeof edge.taps[0].offset);
  store(&picks.blank[i], edge.stencil.blank);
  store(&picks.unknown[i], edge.stencil.unknown);
}

template <int Dim>
void nearest_blocks(const Job& job, const Share& share) {
  const Interior interior(job, 1);
  const i64 element_size = size_of(job.image.type);
  // Channels that lie side by side in both arrays move together, up to 16 bytes at a time.
  const i64 together = job.image.channel == 1 && job.out.channel == 1 ? 16 / element_size : 1;
  const BlankPixels blank(job);
  Located<float> located;
  Sorted sorted;
  Picks picks;
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    sort_vectors<Dim>(interior, 1, located, sorted);
    for (const int i : sorted.edge) find_edge_picks<float, Dim>(job, located, i, picks);
    for (i64 c = 0; c < job.channels;) {
      const char* from = job.image.data + (block.batch * job.image.batch + c * job.image.channel) * element_size;
      char* to = job.out.data + block.offset_in(job.out, c) * element_size;
      const i64 skip = c % kFills * element_size;
      const auto copy = [&]<int Size>(Constant<Size>) {
        copy_pixels<Size, kLanes>(job, from, to, block.count, sorted, picks,
                                  {blank.outside + skip, blank.unknown + skip});
      };
      i64 moved = at_most(job.channels - c, together);
      while (!with_constant<1, 2, 3, 4, 6, 8, 12, 16>(moved * element_size, copy)) --moved;
      c += moved;
    }
  });
}

template <class T, int Dim>
void vote_vector(const Job& job, const Block& block, int first, const Edge<float, Dim, Filter<Mode::label>, 0>& edge,
                 const Floats* weight) {
  for (i64 c = 0; c < job.channels; ++c) {
    const T fill = load<T>(&job.fill[c % kFills].bits);
    const T* plane = first_element<T>(job.image, block.batch * job.image.batch + c * job.image.channel);
    T* out = first_element<T>(job.out, block.offset_in(job.out, c));
    for (int l = 0; l < at_most(kLanes, block.count - first); ++l) {
      T& result = out[(first + l) * job.out.stride[0]] = fill;
      if (edge.stencil.blank[l]) continue;
      T label[tap_count<2, Dim>];
      WARP_UNROLL
      for (int tap = 0; tap < tap_count<2, Dim>; ++tap)
        label[tap] = edge.taps[tap].filled[l] ? fill : plane[edge.taps[tap].offset[l]];
      result = vote(label, [&](int tap) -> float { return weight[tap][l]; });
    }
  }
}

template <int Dim>
void label_blocks(const Job& job, const Share& share) {
  Located<float> located;
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    for (int i = 0; i < block.count; i += kLanes) {
      const Edge<float, Dim, Filter<Mode::label>, 0> edge(job, located, i);
      Floats weight[tap_count<2, Dim>];
      for_each_tap<2, Dim>([&](const Tap& tap) { weight[tap.number] = tap_weight<0>(edge.stencil.weights, tap); });
      with_type(job.image.type, [&]<class T>(Tag<T>) { vote_vector<T>(job, block, i, edge, weight); });
    }
  });
}

template <int Dim>
void whole_position_blocks(const Job& job, const Share& share) {
  Located<double> located;
  Picks picks;
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    for (int i = 0; i < block.count; i += located.lanes) find_edge_picks<double, Dim>(job, located, i, picks);
    for (int i = 0; i < block.count; ++i) {
      bool whole = !picks.blank[i];
      for (int a = 0; a < Dim; ++a) whole &= located.fraction[a][i] == 0;
      for (i64 c = 0; whole && c < job.channels; ++c) {
        *first_element<i64>(job.out, block.offset_in(job.out, c) + i * job.out.stride[0]) =
            *first_element<i64>(job.image, block.batch * job.image.batch + c * job.image.channel + picks.offset[i]);
      }
    }
  });
}

}  // namespace

void pick(const Job& job, const Share& share) {
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) {
    if (job.mode == Mode::nearest) nearest_blocks<Dim>(job, share);
    else if (job.mode == Mode::label) label_blocks<Dim>(job, share);
    else refuse_mode();
  });
}

// See copies_whole_positions.
void pick_whole_positions(const Job& job, const Share& share) {
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { whole_position_blocks<Dim>(job, share); });
}

}  // namespace warp::WARP_TARGET
