// warpcli._native: runs a packed job on the chosen instruction set. Python settles it and shares out the work.
#include <nanobind/nanobind.h>

#include <bit>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <vector>

#if !defined(_WIN32)
#include <sys/mman.h>
#endif

#include "binding/bound_job.h"
#include "binding/tensor_maker.h"
#include "gate.h"
#include "jacobian.h"
#include "kernels.h"
#include "lens.h"
#include "mapping_guard.h"
#include "turns.h"
#include "../core/filters.h"
#include "../core/padding.h"
#include "../core/pool_job.h"

namespace nb = nanobind;
using namespace warp;
using binding::BoundJob;
using binding::PackedMapping;
using binding::TensorMaker;

namespace {

struct InstructionSet {
  const char* name;
  const NamedKernel* kernels;
  bool (*supported)();
};

// Slowest first.
const InstructionSet kInstructionSets[] = {
#if defined(WARP_WITH_baseline)
    {"baseline", baseline::kKernels, [] { return true; }},
#endif
#if defined(WARP_WITH_avx2)
    {"avx2", avx2::kKernels, []() -> bool { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }},
#endif
#if defined(WARP_WITH_avx512)
    {"avx512", avx512::kKernels,
     []() -> bool {
       return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
     }},
#endif
};

nb::list instruction_sets() {
  nb::list names;
  for (const InstructionSet& set : kInstructionSets)
    if (set.supported()) names.append(set.name);
  return names;
}

const NamedKernel& find_kernel(const char* instruction_set, const char* name) {
  for (const InstructionSet& set : kInstructionSets) {
    if (std::strcmp(set.name, instruction_set) != 0 || !set.supported()) continue;
    for (const NamedKernel* kernel = set.kernels; kernel->name; ++kernel)
      if (std::strcmp(kernel->name, name) == 0) return *kernel;
  }
  throw std::invalid_argument("no such kernel on this processor");
}

// From its numbers, in order. Those that are left out are 0.
Share share_from(nb::handle numbers) {
  i64 fields[sizeof(Share) / sizeof(i64)] = {};
  const auto given = nb::cast<nb::tuple>(numbers);
  if (given.size() > std::size(fields)) throw std::invalid_argument("the share does not fit its struct");
  for (size_t i = 0; i < given.size(); ++i) fields[i] = nb::cast<i64>(given[i]);
  return std::bit_cast<Share>(fields);
}

// `check` is None, or a function that the calling thread runs before each of its shares, and that may raise.
void run(const char* instruction_set, const char* name, nb::bytes packed, nb::list shares, uintptr_t team,
         unsigned threads, nb::handle check) {
  const NamedKernel& kernel = find_kernel(instruction_set, name);
  if (packed.size() != kernel.job_bytes) throw std::invalid_argument("the job does not fit its struct");
  std::vector<i64> job(packed.size() / sizeof(i64));
  std::memcpy(job.data(), packed.c_str(), packed.size());
  std::vector<Share> parts;
  for (const nb::handle share : shares) parts.push_back(share_from(share));
  const std::thread::id checker = check.is_none() ? std::thread::id() : std::this_thread::get_id();
  nb::gil_scoped_release release;
  take_turns(team, threads, parts.size(), [&](size_t turn) {
    if (std::this_thread::get_id() == checker) {
      const nb::gil_scoped_acquire acquire;
      check();
    }
    kernel.run(job.data(), parts[turn]);
  });
}

// Runs a job of less than that much work on this thread alone, and returns whether it did. Most of such a job's time
// would go on passing it back in through `run`.
bool run_if_below(const BoundJob& bound, i64 work, const char* instruction_set) {
  if (bound.work() >= work) return false;
  const NamedKernel& kernel = find_kernel(instruction_set, bound.name.data());
  if (kernel.job_bytes != sizeof(Job)) throw std::invalid_argument("the job does not fit its struct");
  nb::gil_scoped_release release;
  bound.clear_sums();
  if (bound.cost()) kernel.run(&bound.job, bound.whole());
  return true;
}

// Binds a job and does the same. It returns the job only if that is still to be run.
nb::object launch_if_below(nb::handle recipe, const PackedMapping& mapping, nb::tuple arrays, i64 work,
                           const char* instruction_set) {
  BoundJob bound(recipe, mapping, arrays, nb::none(), nb::none(), nb::none());
  return run_if_below(bound, work, instruction_set) ? nb::none() : nb::cast(std::move(bound));
}

uintptr_t address_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

void clear(uintptr_t address, size_t bytes, uintptr_t team, unsigned threads) {
  take_turns(team, threads, threads, [&](size_t turn) {
    const size_t begin = bytes / threads * turn, end = turn + 1 < threads ? begin + bytes / threads : bytes;
    std::memset(reinterpret_cast<char*>(address) + begin, 0, end - begin);
  });
}

// The addresses are those of arrays as `Differences` takes them. `sides` are x first.
void jacobian_determinants(uintptr_t positions, nb::tuple sides, uintptr_t given, double unit, uintptr_t out) {
  std::array<i64, kMaxDims> size{1, 1, 1};
  for (size_t a = 0; a < sides.size(); ++a) size.at(a) = nb::cast<i64>(sides[a]);
  const auto write = [&]<int Dim>(std::integral_constant<int, Dim>) {
    const auto& slopes = *reinterpret_cast<const typename Differences<Dim>::Matrix*>(given);
    const Differences<Dim> differences(reinterpret_cast<const double*>(positions), size, slopes);
    nb::gil_scoped_release release;
    differences.write_determinants(unit, reinterpret_cast<float*>(out));
  };
  if (sides.size() == 1) write(std::integral_constant<int, 1>{});
  if (sides.size() == 2) write(std::integral_constant<int, 2>{});
  if (sides.size() == 3) write(std::integral_constant<int, 3>{});
}

// The addresses are those of arrays as `Lens::apply` takes them.
void apply_lens(nb::bytes packed, uintptr_t x, uintptr_t y, i64 count, uintptr_t out) {
  Lens lens;
  if (packed.size() != sizeof lens) throw std::invalid_argument("the lens does not fit its struct");
  std::memcpy(&lens, packed.c_str(), sizeof lens);
  const auto doubles = [](uintptr_t address) { return reinterpret_cast<double*>(address); };
  nb::gil_scoped_release release;
  lens.apply(doubles(x), doubles(y), count, doubles(out));
}

// Faulting in a fresh result 4 KiB at a time takes longer than computing it. NumPy asks for this itself; torch does
// not.
void prefer_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t huge = 2 << 20;
  const uintptr_t begin = (address + huge - 1) / huge * huge, end = (address + bytes) / huge * huge;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// What the kernels hold true of each mode and padding, in the order of their numbers. Python's rows must agree.
nb::dict modes() {
  nb::dict rows;
  const auto row = []<class F>(F) { return nb::make_tuple(F::taps, F::copies, F::spline, F::differentiable); };
#define WARP_ROW(name) rows[#name] = row(WARP_TARGET::Filter<Mode::name>{});
  WARP_MODES(WARP_ROW)
#undef WARP_ROW
  return rows;
}

nb::dict paddings() {
  nb::dict rows;
#define WARP_ROW(name) rows[#name] = WARP_TARGET::repeats(Padding::name);
  WARP_PADDINGS(WARP_ROW)
#undef WARP_ROW
  return rows;
}

void add_jobs(nb::module_& module) {
  nb::class_<PackedMapping>(module, "PackedMapping")
      .def(nb::init<nb::handle, nb::handle, bool>())
      .def("for_any_size", &PackedMapping::for_any_size)
      .def_prop_ro("form", [](const PackedMapping& mapping) { return i64(mapping.form); });
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  nb::class_<BoundJob>(module, "BoundJob")
      .def(nb::init<nb::handle, const PackedMapping&, nb::tuple, nb::handle, nb::handle, nb::handle>(), nb::arg(),
           nb::arg(), nb::arg(), optional("shape"), optional("origin"), optional("held"))
      .def_ro("recipe", &BoundJob::recipe)
      .def_ro("kernel", &BoundJob::kernel)
      .def_ro("holds_box", &BoundJob::holds_box)
      .def_prop_ro("batches", [](const BoundJob& bound) { return bound.job.batches; })
      .def_prop_ro("channels", [](const BoundJob& bound) { return bound.job.channels; })
      .def_prop_ro("form", [](const BoundJob& bound) { return i64(bound.job.form); })
      .def_prop_ro("points",
                   [](const BoundJob& bound) {
                     return nb::make_tuple(bound.job.points[0], bound.job.points[1], bound.job.points[2]);
                   })
      .def_prop_ro("packed", &BoundJob::packed)
      .def_prop_ro("outline", &BoundJob::outline)
      .def_prop_ro("value_count", &BoundJob::value_count)
      .def_prop_ro("block_count", &BoundJob::block_count)
      .def_prop_ro("span", &BoundJob::span)
      .def_prop_ro("types", &BoundJob::types)
      .def_prop_ro("image_layout", &BoundJob::image_layout)
      .def_prop_ro("point_channel_stride", &BoundJob::point_channel_stride)
      .def_prop_ro("sums", &BoundJob::sums)
      .def_prop_ro("results", &BoundJob::results)
      .def_prop_ro("cost", &BoundJob::cost)
      .def_prop_ro("work", &BoundJob::work)
      .def("run_if_below", run_if_below)
      .def("packed_for_reach", &BoundJob::packed_for_reach);
  module.def("launch_if_below", launch_if_below);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // a daemon thread may still hold a Gate at exit
  module.attr("BLOCK") = kBlock;
  module.attr("JACOBIAN_REACH") = int(Differences<1>::kReach);
  module.attr("JOB_BYTES") = sizeof(Job);
  module.attr("POOL_JOB_BYTES") = sizeof(PoolJob);
  module.def("modes", modes);
  module.def("paddings", paddings);
  module.def("instruction_sets", instruction_sets);
  module.def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("forget_threads", Crew::forget_threads);
  module.def("pack_arrays", binding::pack_arrays);
  module.def("is_tensor", binding::is_tensor);
  module.def("is_finite", [](nb::handle matrix) { return binding::Matrix(matrix).is_finite(); });
  module.def("denoised", binding::denoised);
  add_jobs(module);
  nb::class_<TensorMaker>(module, "TensorMaker")
      .def(nb::init<nb::object, nb::object, nb::object>())
      .def("like", &TensorMaker::like)
      .def("sampled", &TensorMaker::sampled);
  module.def("jacobian_determinants", jacobian_determinants);
  module.def("apply_lens", apply_lens);
  module.def("address_of", address_of);
  module.def("clear", clear, nb::call_guard<nb::gil_scoped_release>());
  module.def("prefer_huge_pages", prefer_huge_pages);
  module.def("guard_mapping", MappingGuard::guard);
  module.def("forget_mapping", MappingGuard::forget);
  module.def("has_faulted", MappingGuard::has_faulted);
  nb::class_<Gate>(module, "Gate")
      .def(nb::init<>())
      .def("admit", &Gate::admit)
      .def("leave", &Gate::leave)
      .def("is_closed", &Gate::is_closed)
      .def("close_and_wait", &Gate::close_and_wait, nb::call_guard<nb::gil_scoped_release>());
}
