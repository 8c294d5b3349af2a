// Sharing work out on the OpenMP threads that torch has started. Through Python that takes as long as a small kernel.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>

namespace warp {

// Calls `work(turn)` for each of `turns`. `openmp` is the address of GOMP_parallel, or 0 to stay on this thread.
template <class Work>
void take_turns(uintptr_t openmp, unsigned threads, size_t turns, Work work) {
  if (!openmp || threads < 2 || turns < 2) {
    for (size_t turn = 0; turn < turns; ++turn) work(turn);
    return;
  }
  std::atomic<size_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr error;
  auto take = [&] {
    try {
      for (size_t turn = next++; turn < turns; turn = next++) work(turn);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
  using Parallel = void (*)(void (*task)(void*), void* argument, unsigned threads, unsigned flags);
  reinterpret_cast<Parallel>(openmp)([](void* task) { (*static_cast<decltype(take)*>(task))(); }, &take, threads, 0);
  if (error) std::rethrow_exception(error);
}

}  // namespace warp
