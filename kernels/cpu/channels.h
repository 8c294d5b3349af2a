// With many float32 channels, a vector holds channels and points go one at a time. Then a tap is a plain load wherever
// the point lies, and the edge costs no more than the interior.
//
// That needs a pixel's channels side by side. Where they lie in planes, each call works on a packed copy.
#pragma once

#include "stages.h"

namespace warp::WARP_TARGET {

// Whether this way is open and worth it, for these blocks. `points` is the job's array that has the image's channels.
bool suits_channel_lanes(const Job& job, const Array& points, Range blocks);

// These return null for a job that is better done in vectors of points.
OwnedStage<float> make_sampler_across_channels(const Job& job, const Share& share);
OwnedStage<float> make_deriver_across_channels(const Job& job, const Share& share);

template <class Real>
OwnedStage<Real> make_wide_pixel_sampler(const Job& job);  // for fewer channels, of more types

// Uninitialised floats on the heap.
class Scratch {
 public:
  explicit Scratch(i64 count) : lines(count ? new CacheLine[(count + 15) / 16] : nullptr) {}
  float* data() const { return reinterpret_cast<float*>(lines.get()); }

 private:
  struct alignas(64) CacheLine {
    float at[16];
  };
  std::unique_ptr<CacheLine[]> lines;
};

// One image of the batch at a time, with its channels side by side.
class PackedImage {
 public:
  enum class Use { read, add };

  // Only the pixels of `slab` are copied. Those that are added to go back when their turn is over.
  PackedImage(const Job& given, Range slab, Use use);
  ~PackedImage() { put_back(); }

  float* pixels(i64 batch);
  bool is_copied(i64 batch) const { return held == in_array(batch); }

  Job job;  // with the strides of `pixels`

 private:
  const Array image;
  const Use use;
  const Scratch copy;
  Range owned;            // pixels
  float* held = nullptr;  // the image that is in `copy`

  float* in_array(i64 batch) const { return reinterpret_cast<float*>(image.data) + batch * image.batch; }
  void put_back();
};

// One block of an array at a time, with each point's channels side by side.
class PackedPoints {
 public:
  PackedPoints(const Array& array, i64 channels)
      : array(array), channels(channels), copy(array.channel == 1 ? 0 : kBlock * channels) {}

  i64 step() const { return copy.data() ? channels : array.stride[0]; }  // from each point to the next
  float* at(const Block& block) const { return copy.data() ? copy.data() : in_array(block); }
  float* read(const Block& block) const;  // `at`, with the array's values
  void write(const Block& block) const;   // from `at` to an array whose points or channels are neighbours

 private:
  const Array array;
  const i64 channels;
  const Scratch copy;

  float* in_array(const Block& block) const { return reinterpret_cast<float*>(array.data) + block.offset_in(array); }
};

}  // namespace warp::WARP_TARGET
