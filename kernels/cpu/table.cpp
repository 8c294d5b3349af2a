// The kernels of one instruction set, by name.
#include "kernels.h"

namespace warp::WARP_TARGET {

void place(const Job&, const Share&);
void reach(const Job&, const Share&);
void sample(const Job&, const Share&);
void pick(const Job&, const Share&);
void derive(const Job&, const Share&);
void scatter(const Job&, const Share&);
void prefilter(const Job&, const Share&);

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
    {nullptr, nullptr},
};

}  // namespace warp::WARP_TARGET
