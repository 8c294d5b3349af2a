// The modes that copy a pixel instead of blending: nearest (nearest/), and label (label.cpp).
#include <stdexcept>

#include "edge.h"
#include "nearest/picker.h"

namespace warp::WARP_TARGET {

void pick_labels(const Job&, const Share&);
bool pick_in_one_loop(const Job&, const Share&);

namespace {

template <int Dim>
void whole_position_blocks(const Job& job, const Share& share) {
  Located<double> located;
  for_each_block(job, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    const i64* pixels = reinterpret_cast<const i64*>(job.image.data) + block.batch * job.image.batch;
    for (int i = 0; i < block.count; i += located.lanes) {
      const Edge<double, Dim, Filter<Mode::nearest>, 0> edge(job, located, i);
      for_each_lane(block.lanes_at(i, located.lanes) & ~lane_bits(edge.stencil.blank), [&](int l) {
        for (int a = 0; a < Dim; ++a)
          if (located.fraction[a][i + l] != 0) return;
        i64* out = reinterpret_cast<i64*>(job.out.data) + block.offset_in(job.out) + (i + l) * block.step_in(job.out);
        for (i64 c = 0; c < job.channels; ++c)
          out[c * job.out.channel] = pixels[c * job.image.channel + edge.taps[0].offset[l]];
      });
    }
  });
}

}  // namespace

void refuse_mode() { throw std::invalid_argument("the kernel does not take this mode"); }

void pick(const Job& job, const Share& share) {
  if (job.mode == Mode::label) return pick_labels(job, share);
  if (job.mode != Mode::nearest) refuse_mode();
  if (!pick_in_one_loop(job, share)) run_in_bands(job, share, *make_picker(job));
}

// See copies_whole_positions.
void pick_whole_positions(const Job& job, const Share& share) {
  with_constant<1, 2, 3>(job.ndim, [&]<int Dim>(Constant<Dim>) { whole_position_blocks<Dim>(job, share); });
}

}  // namespace warp::WARP_TARGET
