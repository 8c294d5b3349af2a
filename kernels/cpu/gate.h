// Lets helper threads in to a caller's work, and keeps the caller until they have left.
//
// Ctrl-C can cut short any wait that is written in Python, and the caller would then free arrays that a kernel is still
// writing. It cannot cut this one short.
#pragma once

#include <condition_variable>
#include <mutex>

namespace warp {

class Gate {
 public:
  // False once it is closed. Otherwise the helper has to `leave`.
  bool admit() {
    const std::lock_guard lock(mutex);
    if (!closed) ++inside;
    return !closed;
  }

  void leave() {
    const std::lock_guard lock(mutex);
    if (--inside == 0) emptied.notify_all();
  }

  bool is_closed() {
    const std::lock_guard lock(mutex);
    return closed;
  }

  void close_and_wait() {
    std::unique_lock lock(mutex);
    closed = true;
    emptied.wait(lock, [&] { return inside == 0; });
  }

 private:
  std::mutex mutex;
  std::condition_variable emptied;
  int inside = 0;
  bool closed = false;
};

}  // namespace warp
