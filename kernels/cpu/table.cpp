// The kernels of one instruction set, by name.
#include "kernels.h"
#include "../core/pool_job.h"

namespace warp::WARP_TARGET {

void place(const Job&, const Share&);
void reach(const Job&, const Share&);
void sample(const Job&, const Share&);
void pick(const Job&, const Share&);
void derive(const Job&, const Share&);
void scatter(const Job&, const Share&);
void prefilter(const Job&, const Share&);
void pool(const PoolJob&, const Share&);
void pool_gather(const PoolJob&, const Share&);
void pool_scatter(const PoolJob&, const Share&);

template <class Arguments, void (*Kernel)(const Arguments&, const Share&)>
void run(const void* job, const Share& share) { Kernel(*static_cast<const Arguments*>(job), share); }

const NamedKernel kKernels[] = {
    {"place", run<Job, place>},
    {"reach", run<Job, reach>},
    {"sample", run<Job, sample>},
    {"pick", run<Job, pick>},
    {"derive", run<Job, derive>},
    {"scatter", run<Job, scatter>},
    {"prefilter", run<Job, prefilter>},
    {"pool", run<PoolJob, pool>},
    {"pool_gather", run<PoolJob, pool_gather>},
    {"pool_scatter", run<PoolJob, pool_scatter>},
    {nullptr, nullptr},
};

}  // namespace warp::WARP_TARGET
