// The kernels of one instruction set, by name.
#include "kernels.h"
#include "../core/affine.h"
#include "../core/pool_job.h"
#include "../core/resize_job.h"

namespace warp::WARP_TARGET {

void place(const Job&, const Share&);
void reach(const Job&, const Share&);
void sample(const Job&, const Share&);
void pick(const Job&, const Share&);
void derive(const Job&, const Share&);
void scatter(const Job&, const Share&);
void prefilter(const Job&, const Share&);
void resize(const ResizeJob&, const Share&);
void affine_parts(const AffineJob&, const Share&);
void affine_moments(const AffineJob&, const Share&);
void pool(const PoolJob&, const Share&);
void pool_gather(const PoolJob&, const Share&);
void pool_scatter(const PoolJob&, const Share&);

template <class Arguments, void (*Kernel)(const Arguments&, const Share&)>
constexpr NamedKernel named(const char* name) {
  const auto run = [](const void* job, const Share& share) { Kernel(*static_cast<const Arguments*>(job), share); };
  return {name, sizeof(Arguments), run};
}

const NamedKernel kKernels[] = {
    named<Job, place>("place"),
    named<Job, reach>("reach"),
    named<Job, sample>("sample"),
    named<Job, pick>("pick"),
    named<Job, derive>("derive"),
    named<Job, scatter>("scatter"),
    named<Job, prefilter>("prefilter"),
    named<ResizeJob, resize>("resize"),
    named<AffineJob, affine_parts>("affine_parts"),
    named<AffineJob, affine_moments>("affine_moments"),
    named<PoolJob, pool>("pool"),
    named<PoolJob, pool_gather>("pool_gather"),
    named<PoolJob, pool_scatter>("pool_scatter"),
    {},
};

}  // namespace warp::WARP_TARGET
