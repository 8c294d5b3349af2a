#include "picker.h"

#include "../edge.h"
#include "../interior.h"
#include "pixel_moves.h"

namespace warp::WARP_TARGET {
namespace {

constexpr int kPlanesAtOnce = 8;  // more rows of a result would compete for one place in the cache

// Where each point of a block is copied from.
struct Picks {
  Line<i64> offset;  // in bytes
  Line<i64> blank;   // the same among the BlankPixels, or -1 for a point that is not blank
  Sorted::List with_blanks;
  bool may_overread;

  // Makes the blank points' offsets lead to the BlankPixels, which lie that far from the image.
  void aim_blanks(i64 distance) {
    using Longs = Vector<i64>;
    for (const int first : with_blanks) {
      WARP_UNROLL
      for (int i = 0; i < kLanes; i += Lane<Longs>::count) {
        const Longs own = load<Longs>(&blank[first + i]);
        store(&offset[first + i], own < 0 ? load<Longs>(&offset[first + i]) : own + distance);
      }
    }
  }
};

template <int Dim>
WARP_OUT_OF_LINE void find_picks(const Job& __restrict job, const Interior& __restrict interior,
                                 const Located<float>& __restrict located, Picks& __restrict picks) {
  using I = Int<Floats>;
  const int shift = __builtin_ctz(size_of(job.image.type));
  const bool is_short = has_short_offsets<Dim>(job);
  I furthest{};
  int with_blanks = 0;
  for (int i = 0; i < located.count; i += kLanes) {
    I offset;
    if (any(first_taps<Dim>(interior, 0, located, i, offset))) {
      Place<Floats> places[Dim];
      located.places_at(i, places);
      Stencil<Floats, Dim, Filter<Mode::nearest>, 0> stencil;
      make_stencil(job, places, stencil);
      if (any(stencil.blank)) {
        store_widened(&picks.blank[i], (stencil.unknown & BlankPixels::kApart) | ~stencil.blank);
        picks.with_blanks.first[with_blanks++] = short(i);
      }
      if (!is_short) {
        store(&picks.offset[i], tap_offset<Long<Floats>>(stencil, job.image, {}) << shift);
        continue;
      }
      offset = tap_offset<I>(stencil, job.image, {});
    }
    furthest = at_least(furthest, offset);
    store_widened(&picks.offset[i], offset, shift);
  }
  picks.with_blanks.count = with_blanks;
  picks.may_overread = is_short && !any(furthest > interior.last_offset);
}

// One pass over a block, which copies `size` bytes for each point.
struct Pass {
  uintptr_t from;  // a number, as an offset may lead out of the image
  char* to;
  i64 step, size;
  const MemoryOrder& memory;
  i64 rows_ahead, bytes_ahead;  // how far ahead to prefetch the image, and the result
  bool is_volume;
};

// Moves `Bytes` for each point or, `InParts`, as many of those as cover the pixel exactly.
template <int Bytes, bool InParts>
WARP_OUT_OF_LINE void copy_pixels(const Pass& pass, const i64* offset, int count) {
  const uintptr_t from = pass.from;
  const i64 step = pass.step, size = pass.size, rows_ahead = pass.rows_ahead, bytes_ahead = pass.bytes_ahead;
  const MemoryOrder memory = pass.memory;
  const bool is_volume = pass.is_volume;
  char* to = pass.to;
  const auto pixel = [&](int l) WARP_LAMBDA { return reinterpret_cast<const char*>(from + offset[l]); };
  const auto copy = [&](int l) WARP_LAMBDA {
    if constexpr (InParts) move_in_parts<Bytes>(to, pixel(l), size);
    else move<Bytes>(to, pixel(l));
    to += step;
  };
  constexpr int kRun = 8;
  for (; count >= kRun; count -= kRun, offset += kRun) {
    if (is_volume) prefetch_taps<3, 1, kRun, Bytes>(pixel, memory.stride);
    else prefetch_taps<2, 1, kRun, Bytes>(pixel, memory.stride, rows_ahead);
    prefetch<Bytes * kRun>(to + bytes_ahead);
    if constexpr (Bytes == 4 && !InParts && kLanes == kRun) {
      if (step == Bytes) {  // one store for them all
        store(to, from_parts<int>(pixel));
        to += kRun * Bytes;
        continue;
      }
    }
#pragma GCC unroll 8
    for (int l = 0; l < kRun; ++l) copy(l);
  }
  for (int l = 0; l < count; ++l) copy(l);
}

WARP_INLINE void copy_pixels(const Pass& pass, const Picks& picks, int count) {
  const auto at_once = [&]<int Bytes>(Constant<Bytes>) { copy_pixels<Bytes, false>(pass, picks.offset.at, count); };
  if (with_constant<4, 1, 2, 8, 16, kWidestMove>(pass.size, at_once)) return;
  const int part = widest_part(pass.size);
  if (part < kWidestMove && pass.step == pass.size && picks.may_overread) {
    // Three channels move quicker as four. The next pixel then writes over the fourth, so the last is copied exactly.
    --count;
    with_constant<4, 8, 16, kWidestMove>(2 * part, at_once);
    __builtin_memcpy(pass.to + count * pass.step, reinterpret_cast<char*>(pass.from + picks.offset[count]), pass.size);
    return;
  }
  with_constant<2, 4, 8, 16, kWidestMove>(
      part, [&]<int Bytes>(Constant<Bytes>) { copy_pixels<Bytes, true>(pass, picks.offset.at, count); });
}

// From pixels whose 4-byte channels lie side by side to a plane for each channel, which is `plane_step` from the next.
WARP_OUT_OF_LINE void copy_to_planes(const Pass& pass, const i64* offset, int count, i64 plane_step) {
  const uintptr_t from = pass.from;
  char* const to = pass.to;
  const i64 channels = pass.size / 4;
  for_each_group({0, count}, kLanes, [&](i64 i) WARP_LAMBDA {
    for_each_group({0, channels}, 4, [&](i64 c) WARP_LAMBDA {
      Floats plane[4];
      gather_words<4>([&](int l) WARP_LAMBDA { return reinterpret_cast<const char*>(from + offset[i + l]) + 4 * c; },
                      plane);
      WARP_UNROLL
      for (int k = 0; k < 4; ++k) store(to + (c + k) * plane_step + 4 * i, plane[k]);
    });
  });
}

// Whether the points' pixels follow each other at this step, as under a shift by whole pixels.
WARP_INLINE bool is_one_run(const Picks& picks, int count, i64 step) {
  if (picks.with_blanks.count || picks.offset[count - 1] - picks.offset[0] != (count - 1) * step) return false;
  using Longs = Vector<i64>;
  constexpr int lanes = Lane<Longs>::count;
  if (count <= lanes) return false;
  Longs differs{};
  for_each_group({1, count}, lanes, [&](i64 i) WARP_LAMBDA {
    differs |= load<Longs>(picks.offset.at + i) - load<Longs>(picks.offset.at + i - 1) != step;
  });
  return !any(convert<Int<Longs>>(differs));
}

class Picker final : public Stage<float> {
 public:
  explicit Picker(const Job& job)
      : job(job), element_size(size_of(job.image.type)), step(job.out.stride[job.walk[0]] * element_size),
        side_by_side(job.image.channel == 1 && job.out.channel == 1),
        to_planes(job.image.channel == 1 && element_size == 4 && step == 4 && job.channels >= 4),
        per_pass(at_most(job.channels, side_by_side ? kWidestPixel / element_size
                                       : to_planes  ? kPlanesAtOnce
                                                    : 1)),
        blank(job, per_pass * element_size), memory(job, element_size), interior(job, 1),
        pass{0, nullptr, step, 0, memory, rows_to_prefetch(job), to_next_block(job) * element_size, job.ndim == 3} {
    interior.allow_overread(job, 1, kWidestMove / 2);
  }

  void run(const Block& block, const Located<float>& located) override {
    with_constant<2, 3, 1>(job.ndim, [&]<int Dim>(Constant<Dim>) { find_picks<Dim>(job, interior, located, picks); });
    const i64 first_pixel = block.batch * job.image.batch, first_point = block.offset_in(job.out);
    const bool transposes = to_planes && block.count >= kLanes, in_one_run = is_one_run(picks, block.count, step);
    const i64 together = side_by_side || transposes ? per_pass : 1;
    for (i64 next = 0; next < job.channels; next += together) {
      const i64 c = transposes ? at_most(next, job.channels - 4) : next;  // a last few overlap those before
      pass.from = uintptr_t(job.image.data + (first_pixel + c * job.image.channel) * element_size);
      pass.to = job.out.data + (first_point + c * job.out.channel) * element_size;
      pass.size = at_most(together, job.channels - c) * element_size;
      picks.aim_blanks(i64(blank.from_channel(c) - pass.from));
      if (transposes) copy_to_planes(pass, picks.offset.at, block.count, job.out.channel * element_size);
      else if (in_one_run && pass.size == step)
        __builtin_memcpy(pass.to, reinterpret_cast<char*>(pass.from + picks.offset[0]), block.count * step);
      else copy_pixels(pass, picks, block.count);
    }
  }

 private:
  const Job& job;
  const i64 element_size, step;
  const bool side_by_side, to_planes;
  const i64 per_pass;  // channels
  const BlankPixels blank;
  const MemoryOrder memory;
  Interior interior;
  Pass pass;
  Picks picks;
};

}  // namespace

OwnedStage<float> make_picker(const Job& job) { return OwnedStage<float>(new Picker(job)); }

}  // namespace warp::WARP_TARGET
