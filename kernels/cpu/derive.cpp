// Derivatives with respect to position, of order 1 or 2. With a cotangent, channels are summed and `out` has a
// component for each axis (reverse mode). Without one, axes are summed along a direction and `out` has the image's
// channels (forward mode). Order 2 first takes the Hessian along direction 0.
#include "evaluate.h"

namespace warp::WARP_TARGET {
namespace {

template <class Real, int Dim, int Order>
class Deriver {
  using V = Vector<Real>;
  static constexpr int kPartials = partial_count<Dim, Order>;

 public:
  explicit Deriver(const Job& job) : job(job), reverse(present(job.cotangent)) {}

  template <int K>
  void run(Evaluator<Real, Dim, K, Order>& evaluator, const Block& block, const Located<Real>& located) {
    evaluator.prepare(located);
    begin(block);
    for (i64 c = 0; c < job.channels; c += kGroup) {
      const Range group{c, at_most(c + kGroup, job.channels)};
      evaluator.evaluate(block.batch, group, partials);
      if (reverse) sum_channels(block, group);
      else sum_axes(block, group);
    }
    if (reverse) write(job.out, block, {0, Dim}, gradient);
  }

 private:
  const Job& job;
  const bool reverse;
  Line<Real> partials[kGroup * kPartials], direction[Order][Dim], channels[kGroup], gradient[Dim];

  void begin(const Block& block) {
    for (int which = 0; which < Order - reverse; ++which) read_direction(job, block, which, direction[which]);
  }

  WARP_INLINE void gradient_at(int channel, int i, V (&result)[Dim]) const {
    V partial[kPartials], along[Dim] = {};
    for (int p = 0; p < kPartials; ++p) partial[p] = load<V>(&partials[channel * kPartials + p][i]);
    if constexpr (Order == 2)
      for (int a = 0; a < Dim; ++a) along[a] = load<V>(&direction[0][a][i]);
    for (int a = 0; a < Dim; ++a) result[a] = gradient_along<Order>(partial, along, a);
  }

  void sum_channels(const Block& block, Range group) {
    read(job.cotangent, block, group, channels);
    Real scale[Dim];
    for (int a = 0; a < Dim; ++a) scale[a] = group.end == job.channels ? Real(position_scale(job, a)) : 1;
    for (int i = 0, count = block.count; i < count; i += Lane<V>::count) {
      V sum[Dim], slope[Dim];
      for (int a = 0; a < Dim; ++a) sum[a] = group.begin == 0 ? V{} : load<V>(&gradient[a][i]);
      for (int c = 0; c < group.end - group.begin; ++c) {
        gradient_at(c, i, slope);
        for (int a = 0; a < Dim; ++a) sum[a] += slope[a] * load<V>(&channels[c][i]);
      }
      for (int a = 0; a < Dim; ++a) store(&gradient[a][i], sum[a] * scale[a]);
    }
  }

  void sum_axes(const Block& block, Range group) {
    for (int c = 0; c < group.end - group.begin; ++c) {
      for (int i = 0, count = block.count; i < count; i += Lane<V>::count) {
        V sum{}, slope[Dim];
        gradient_at(c, i, slope);
        for (int a = 0; a < Dim; ++a) sum += slope[a] * load<V>(&direction[Order - 1][a][i]);
        store(&channels[c][i], sum);
      }
    }
    write(job.out, block, group, channels);
  }
};

template <class Real, int Dim, int K, int Order>
void derive_blocks(const Job& job, const Share& share) {
  constexpr int Wide = has_kinks(K, Order) ? K + 1 : K;
  Evaluator<Real, Dim, K, Order> narrow(job);
  Evaluator<Real, Dim, Wide, Order> wide(job);
  Deriver<Real, Dim, Order> deriver(job);
  Located<Real> located;
  for_each_block(job.points, share.blocks, [&](const Block& block) {
    locate(job, block, {0, Dim}, located);
    if (Wide != K && located.any_whole(Dim)) deriver.run(wide, block, located);
    else deriver.run(narrow, block, located);
  });
}

}  // namespace

void derive(const Job& job, const Share& share) {
  with_real_and_ndim(job, [&]<class Real, int Dim>() {
    with_constant<1, 2, 4>(narrow_taps(job.mode), [&]<int K>(Constant<K>) {
      if (job.order == 1) derive_blocks<Real, Dim, K, 1>(job, share);
      else derive_blocks<Real, Dim, K, 2>(job, share);
    });
  });
}

}  // namespace warp::WARP_TARGET
