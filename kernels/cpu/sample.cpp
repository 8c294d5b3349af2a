// The image's values at the job's positions, in the modes that blend.
#include "evaluate.h"

namespace warp::WARP_TARGET {

void pick_whole_positions(const Job&, const Share&);

template <class Real, int Dim, int K>
void sample_blocks(const Job& job, const Share& share) {
  Evaluator<Real, Dim, K, 0> evaluator(job, job.out);
  Located<Real> located;
  Line<Real> lines[kGroup];
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    evaluator.prepare(located);
    for (i64 c = 0; c < job.channels; c += kGroup) {
      const Range group{c, at_most(c + kGroup, job.channels)};
      evaluator.evaluate(block, group, lines);
      write(job.out, block, group, lines);
    }
  });
}

void sample(const Job& job, const Share& share) {
  with_real_and_ndim(job, [&]<class Real, int Dim>() {
    with_constant<2, 4>(narrow_taps(job.mode), [&]<int K>(Constant<K>) { sample_blocks<Real, Dim, K>(job, share); });
  });
  if (copies_whole_positions(job)) pick_whole_positions(job, share);
}

}  // namespace warp::WARP_TARGET
