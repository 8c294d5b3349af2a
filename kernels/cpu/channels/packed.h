// Copies of float32 arrays with each pixel's channels side by side. An array that lies so already is used in place.
#pragma once

#include <memory>

#include "../blocks.h"
#include "../gather.h"

namespace warp::WARP_TARGET {

constexpr int kManyChannels = 16;    // from which every kernel gains, and by much
constexpr int kMostChannels = 2048;  // so that a block of pixels stays in the cache

WARP_INLINE i64 pixel_count(const Job& job) {
  i64 count = 1;
  for (int a = 0; a < job.ndim; ++a) count *= job.axis[a].extent;
  return count;
}

// Uninitialised elements on the heap, with room for a vector that starts at the last of them.
template <class T = float>
class Scratch {
 public:
  explicit Scratch(i64 count) : lines(count ? new CacheLine[count * sizeof(T) / sizeof(CacheLine) + 2] : nullptr) {}
  T* data() const { return reinterpret_cast<T*>(lines.get()); }

 private:
  struct alignas(64) CacheLine {
    char at[64];
  };
  std::unique_ptr<CacheLine[]> lines;
};

// A pixel whose channel c is `value(c)`. So are the lanes after it, that a vector may read.
template <class T, class Value>
Scratch<T> make_pixel(i64 channels, Value value) {
  Scratch<T> pixel(channels);
  for (i64 c = 0; c < channels + Lane<Vector<T>>::count; ++c) pixel.data()[c] = value(c);
  return pixel;
}

// One image of the batch at a time.
class PackedImage {
 public:
  // A copy that is added to starts at zero, and has whole quads of channels.
  enum class Use { read, add };

  // Only the pixels of `slab` are copied. Those that are added to go back when their turn is over.
  PackedImage(const Job& given, Range slab, Use use);
  ~PackedImage() { put_back(); }

  float* pixels(i64 batch);
  bool is_copy() const { return image.channel != 1; }
  bool holds(i64 batch) const { return held == in_array(batch); }
  void note_additions_in_place(i64 batch) { added_to = in_array(batch); }

  Job job;          // with the strides of `pixels`
  const i64 width;  // of a pixel, with its spare channels

 private:
  const Array image;
  const Use use;
  Scratch<> copy{0};                // made when it is first wanted
  Range owned;                      // pixels
  float* held = nullptr;            // the image that is in `copy`
  const float* added_to = nullptr;  // one that is no longer zero

  float* in_array(i64 batch) const { return reinterpret_cast<float*>(image.data) + batch * image.batch; }
  void put_back();
};

// Whether copies are possible and worth it, for these blocks. `points` is the job's array that has the image's
// channels.
bool suits_packing(const Job& job, const Array& points, Range blocks, PackedImage::Use use);

// One block of an array at a time.
class PackedPoints {
 public:
  PackedPoints(const Array& array, i64 channels)
      : array(array), channels(channels), copy(array.channel == 1 ? 0 : kBlock * channels) {}

  bool is_copy() const { return copy.data(); }
  i64 step() const { return is_copy() ? channels : array.stride[0]; }  // from each point to the next
  float* at(const Block& block) const { return is_copy() ? copy.data() : in_array(block); }
  float* read(const Block& block) const;  // `at`, with the array's values
  void write(const Block& block) const;   // from `at` to an array whose points or channels are neighbours

  // What stands for the array in a job of one block, whose data is to be set to `at`.
  Array as_array() const { return {nullptr, Type::f32, 0, 1, {step()}}; }

 private:
  const Array array;
  const i64 channels;
  const Scratch<> copy;

  float* in_array(const Block& block) const { return reinterpret_cast<float*>(array.data) + block.offset_in(array); }
};

// Four neighbouring columns of a matrix, from as many rows as there are lanes.
WARP_INLINE void read_columns(const float* from, i64 step, Floats (&column)[4]) {
  gather_words<4>([&](int row) WARP_LAMBDA { return reinterpret_cast<const char*>(from + row * step); }, column);
}

}  // namespace warp::WARP_TARGET
