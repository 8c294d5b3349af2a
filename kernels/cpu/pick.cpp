// The modes that copy a pixel instead of blending: nearest, and label (label.cpp). They keep every bit of any type.
#include "edge.h"
#include "interior.h"

namespace warp::WARP_TARGET {

void pick_labels(const Job&, const Share&);

namespace {

template <class T>
WARP_INLINE T* first_element(const Array& array, i64 offset) {
  return reinterpret_cast<T*>(array.data) + offset;
}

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
void copy_pixels(const Job& job, const MemoryOrder memory, const Block& block, const char* from, char* __restrict to,
                 const Sorted& sorted, const Picks& picks, const char* const (&constant)[2]) {
  const i64 element_size = Size % 2 ? 1 : size_of(job.image.type), step = block.step_in(job.out) * element_size;
  const int count = block.count;
  for (const int first : sorted.inside) {
    const auto pixel = [&](int l) WARP_LAMBDA { return from + sorted.offset[first + l] * element_size; };
    if (job.ndim == 3) prefetch_taps<3, 1, Lanes, Size>(pixel, memory.stride);
    else prefetch_taps<2, 1, Lanes, Size>(pixel, memory.stride);
    prefetch<Size * Lanes>(to + (first + kBlock) * step);
    const auto copy = [&](int l, int bytes = Size)
                          WARP_LAMBDA { __builtin_memcpy(to + (first + l) * step, pixel(l), bytes); };
    if (Size % 3 == 0 && step == Size && first + Lanes <= count) {
      // Three channels move quicker as four. The next pixel then writes over the fourth.
      WARP_UNROLL
      for (int l = 0; l < Lanes - 1; ++l) copy(l, Size / 3 * 4);
      copy(Lanes - 1);
    } else if (first + Lanes <= count) {
      WARP_UNROLL
      for (int l = 0; l < Lanes; ++l) copy(l);
    } else {
      for (int l = 0; first + l < count; ++l) copy(l);
    }
  }
  for (const int first : sorted.edge) {
    for (int i = first; i < at_most(first + Lanes, count); ++i) {
      const char* source = picks.blank[i] ? constant[picks.unknown[i] & 1] : from + picks.offset[i] * element_size;
      __builtin_memcpy(to + i * step, source, Size);
    }
  }
  for (const int first : sorted.outside)
    for (int i = first; i < at_most(first + Lanes, count); ++i) __builtin_memcpy(to + i * step, constant[0], Size);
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
  Interior interior(job, 1);
  interior.allow_overread(job, 1);
  const i64 element_size = size_of(job.image.type);
  // Channels that lie side by side in both arrays move together, up to 16 bytes at a time.
  const i64 together = job.image.channel == 1 && job.out.channel == 1 ? 16 / element_size : 1;
  const BlankPixels blank(job);
  const MemoryOrder memory(job, element_size);
  Located<float> located;
  Sorted sorted;
  Picks picks;
  for_each_block(job, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    sort_vectors<Dim>(interior, 1, located, sorted);
    for (const int i : sorted.edge) find_edge_picks<float, Dim>(job, located, i, picks);
    for (i64 c = 0; c < job.channels;) {
      const char* from = job.image.data + (block.batch * job.image.batch + c * job.image.channel) * element_size;
      char* to = job.out.data + block.offset_in(job.out, c) * element_size;
      const i64 skip = c % kFills * element_size;
      const auto copy = [&]<int Size>(Constant<Size>) {
        copy_pixels<Size, kLanes>(job, memory, block, from, to, sorted, picks,
                                  {blank.outside + skip, blank.unknown + skip});
      };
      i64 moved = at_most(job.channels - c, together);
      while (!with_constant<1, 2, 3, 4, 6, 8, 12, 16>(moved * element_size, copy)) --moved;
      c += moved;
    }
  });
}

template <int Dim>
void whole_position_blocks(const Job& job, const Share& share) {
  Located<double> located;
  Picks picks;
  for_each_block(job, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    for (int i = 0; i < block.count; i += located.lanes) find_edge_picks<double, Dim>(job, located, i, picks);
    for (int i = 0; i < block.count; ++i) {
      bool whole = !picks.blank[i];
      for (int a = 0; a < Dim; ++a) whole &= located.fraction[a][i] == 0;
      for (i64 c = 0; whole && c < job.channels; ++c) {
        *first_element<i64>(job.out, block.offset_in(job.out, c) + i * block.step_in(job.out)) =
            *first_element<i64>(job.image, block.batch * job.image.batch + c * job.image.channel + picks.offset[i]);
      }
    }
  });
}

}  // namespace

void pick(const Job& job, const Share& share) {
  if (job.mode == Mode::label) return pick_labels(job, share);
  if (job.mode != Mode::nearest) refuse_mode();
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { nearest_blocks<Dim>(job, share); });
}

// See copies_whole_positions.
void pick_whole_positions(const Job& job, const Share& share) {
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { whole_position_blocks<Dim>(job, share); });
}

}  // namespace warp::WARP_TARGET
