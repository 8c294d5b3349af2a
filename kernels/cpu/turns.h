// Sharing work out among threads. Through Python that takes as long as a small kernel.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "crew.h"

namespace warp {

// Calls `task(argument)` on up to that many threads, the caller among them, and waits for them. GOMP_parallel is one.
using Team = void (*)(void (*task)(void*), void* argument, unsigned threads, unsigned flags);

// Calls `work(turn)` for each of `turns`, until one throws. `team` is the address of a Team, or 0 for the crew.
// Each thread has a run of the turns, and then helps with the others' runs. So from call to call, it meets the memory
// that is still in its own cache.
template <class Work>
void take_turns(uintptr_t team, unsigned threads, size_t turns, Work work) {
  if (threads < 2 || turns < 2) {
    for (size_t turn = 0; turn < turns; ++turn) work(turn);
    return;
  }
  struct alignas(64) Run {
    std::atomic<size_t> next;
    size_t end;
  };
  std::vector<Run> runs(std::min<size_t>(threads, turns));
  for (size_t seat = 0; seat < runs.size(); ++seat) {
    runs[seat].next = turns * seat / runs.size();
    runs[seat].end = turns * (seat + 1) / runs.size();
  }
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<size_t> helpers = 0;
  std::atomic_flag failed;
  std::exception_ptr error;
  auto take = [&] {
    const size_t seat = std::this_thread::get_id() == caller ? 0 : ++helpers;
    try {
      for (size_t visited = 0; visited < runs.size(); ++visited) {
        Run& run = runs[(seat + visited) % runs.size()];
        for (size_t turn = run.next++; turn < run.end && !failed.test(); turn = run.next++) work(turn);
      }
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
  const auto task = [](void* argument) { (*static_cast<decltype(take)*>(argument))(); };
  if (team) reinterpret_cast<Team>(team)(task, &take, threads, 0);  // OpenMP ends the threads that it is not asked for
  else Crew::parallel(task, &take, unsigned(runs.size()), 0);
  if (error) std::rethrow_exception(error);
}

}  // namespace warp
