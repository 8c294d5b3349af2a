// Sums along x, for a few rows at once. There are two ways, which give the same bits.
//
//   permuting  Where neighbouring points read neighbouring pixels, one load holds a term for each lane of the result.
//   by pixel   Otherwise a short vector holds some channels of one point, and each of its terms is a load.
#pragma once

#include <vector>

#include "rows.h"
#include "windows.h"
#include "../blocks.h"

namespace warp::WARP_TARGET {

// Some points of a row, and the pixels that they read.
struct Span {
  Range points, pixels;
};

// Cuts the points into spans of at most `limit` points and pixels, unless a single window reads more.
template <class Real>
std::vector<Span> spans_of(const Windows<Real>& windows, Range points, i64 limit) {
  std::vector<Span> spans;
  for (i64 point = points.begin; point < points.end; ++point) {
    Range read{kFar, 0};
    for (const Term<Real>& term : windows[point])
      if (term.pixel != kFilled) read = {at_most<i64>(read.begin, term.pixel), at_least<i64>(read.end, term.pixel + 1)};
    if (length(read) < 0) read = {0, 1};
    if (!spans.empty()) {
      Span& last = spans.back();
      const Range both{at_most(last.pixels.begin, read.begin), at_least(last.pixels.end, read.end)};
      if (length(last.points) < limit && length(both) <= at_least(limit, 4 * length(read))) {
        last = {{last.points.begin, point + 1}, both};
        continue;
      }
    }
    spans.push_back({{point, point + 1}, read});
  }
  return spans;
}

constexpr int kRows = 8;  // that are summed at once

template <class Real>
class Columns {
  using V = Vector<Real>;
  using Lanes = decltype(V{} < V{});
  static constexpr int lanes = Lane<V>::count;
  using Pixel = Vector<Real, (lanes < 4 ? lanes : 4)>;
  static constexpr int kTogether = 4;  // rows that are summed by pixel, whose addresses fit the registers

 public:
  // For the points of `span`, whose terms this renumbers. They then count elements from the span's first pixel.
  Columns(const ResizeJob& job, const Windows<Real>& windows, Span span, int channels)
      : windows(windows), points(span.points), channels(channels),
        margin((channels + Rows<Real>::kLine - 1) / Rows<Real>::kLine * Rows<Real>::kLine),
        input(kRows, margin + length(span.pixels) * channels) {
    static_assert(kFilled == -1, "the fill is the pixel before the first");
    for (Term<Real>& term : windows[points]) {
      reads_fill |= term.pixel == kFilled;
      term.pixel = (term.pixel == kFilled ? kFilled : int(term.pixel - span.pixels.begin)) * channels;
    }
    const double step = abs(job.axis[0].step);
    const bool is_dense = channels == 1 ? step <= lanes / 2 : step <= 1 && channels == 2;
    if (is_dense) plan_loads(job.image.type >= Type::f16);
  }

  // Where the caller puts the span's pixels, and the fill just before them.
  Real* row(i64 number) const { return input[number] + margin; }

  // Whether a row may be summed where it lies, with no fill before it. Up to a vector past its end is then read.
  bool takes_bare_rows() const { return !reads_fill; }

  // From the first `count` of `from` into kRows rows from `first` on.
  void sum(const Real* (&from)[kRows], i64 count, const Rows<Real>& to, i64 first) const {
    for (i64 unused = count; unused < kRows; ++unused) from[unused] = from[0];
    if (loads.empty()) sum_by_pixel(from, count, to, first);
    else sum_by_permuting(from, to[first], to.step());
  }

 private:
  // One term for each of some lanes.
  struct Load {
    Lanes element;  // counted from `first`. A lane that takes no term has -1, and adds 0 * -0, which changes no sum
    V weight;
    int first;
    bool is_last;
  };

  // The lanes of a sum at `to` that are one element each. Multiplying by 1 would change the bits of some NaNs.
  struct Copy {
    Lanes element;
    int first, to;
  };

  const Windows<Real>& windows;
  const Range points;
  const int channels;
  const i64 margin;
  const Rows<Real> input;
  bool reads_fill = false;
  std::vector<Load> loads;
  std::vector<Copy> copies;

  void plan_loads(bool may_hold_nan) {
    loads.reserve(2 * (length(points) * channels / lanes + 1) * windows[points.begin].size());
    int channel = 0, to = 0;
    for (i64 point = points.begin; point < points.end; to += lanes) {
      Window<Real> left[lanes];
      int channel_of[lanes], count = 0;
      for (; count < lanes && point < points.end; ++count) {
        left[count] = windows[point];
        channel_of[count] = channel;
        if (++channel == channels) channel = 0, ++point;
      }
      plan_vector(left, channel_of, count, may_hold_nan ? to : -1);
    }
  }

  // Each load begins at the first element that any lane needs next, and serves the lanes whose next terms it holds.
  void plan_vector(Window<Real> (&left)[lanes], const int (&channel)[lanes], int count, int copied_to) {
    const auto next_of = [&](int lane) { return left[lane].size() ? left[lane].first->pixel + channel[lane] : kFar; };
    int next[lanes], first = kFar;
    unsigned copied = 0;
    for (int lane = 0; lane < count; ++lane) {
      first = at_most(first, next[lane] = next_of(lane));
      copied |= unsigned(copied_to >= 0 && left[lane].is_copy()) << lane;
    }
    while (first != kFar) {
      Load& load = loads.emplace_back(Load{Lanes{} - 1, splat<V>(-0.0), first, false});
      unsigned taken = 0;
      first = kFar;
      for (int lane = 0; lane < count; ++lane) {
        if (next[lane] < load.first + lanes) {
          load.element[lane] = next[lane] - load.first;
          load.weight[lane] = left[lane].first++->weight;
          next[lane] = next_of(lane);
          taken |= 1u << lane;
        }
        first = at_most(first, next[lane]);
      }
      load.is_last = first == kFar;
      if (!(taken & copied)) continue;
      Copy& copy = copies.emplace_back(Copy{Lanes{} - 1, load.first, copied_to});
      for_each_lane(taken & copied, [&](int lane) { copy.element[lane] = load.element[lane]; });
    }
  }

  WARP_OUT_OF_LINE void sum_by_permuting(const Real* const (&rows)[kRows], Real* __restrict to, i64 to_step) const {
    const Real* from[kRows];
    each_of<kRows>([&](int n) WARP_LAMBDA { from[n] = rows[n]; });
    Real* written = to;
    for (const Load *next = loads.data(), *end = next + loads.size(); next != end; written += lanes) {
      const auto term = [&](int n) WARP_LAMBDA {
        const V values = permute(load<V>(from[n] + next->first), next->element);
        return next->weight * V(Lanes(values) & (next->element >= 0));
      };
      V sums[kRows];
      each_of<kRows>([&](int n) WARP_LAMBDA { sums[n] = term(n); });
      while (!next++->is_last) each_of<kRows>([&](int n) WARP_LAMBDA { sums[n] += term(n); });
      each_of<kRows>([&](int n) WARP_LAMBDA { store(written + n * to_step, sums[n]); });
    }
    for (const Copy& copy : copies)
      for (int n = 0; n < kRows; ++n) {
        const V values = permute(load<V>(rows[n] + copy.first), copy.element);
        written = to + copy.to + n * to_step;
        store(written, copy.element < 0 ? load<V>(written) : values);
      }
  }

  // A vector may run past a pixel's last channel. The next pixel's first channels are written later.
  void sum_by_pixel(const Real* const (&from)[kRows], i64 count, const Rows<Real>& to, i64 first) const {
    constexpr int width = Lane<Pixel>::count;
    for (int top = 0; top < count; top += kTogether)
      for (int channel = (channels - 1) / width * width; channel >= 0; channel -= width) {
        const Real* read[kTogether];
        Real* written[kTogether];
        for (int n = 0; n < kTogether; ++n) {
          read[n] = from[top + n] + channel;
          written[n] = to[first + top + n] + channel;
        }
        sum_channels(read, written);
      }
  }

  WARP_OUT_OF_LINE void sum_channels(const Real* const (&read)[kTogether], Real* const (&written)[kTogether]) const {
    const Real* from[kTogether];
    Real* to[kTogether];
    each_of<kTogether>([&](int n) WARP_LAMBDA { from[n] = read[n], to[n] = written[n]; });
    Term<Real>* const* start = windows.starts_from(points.begin);
    const Term<Real>* term = *start;
    for (i64 i = 0, step = channels, count = length(points) * step; i < count; i += step) {
      const Term<Real>* const end = *++start;
      const auto pixel = [&](int n) WARP_LAMBDA { return load<Pixel>(from[n] + term->pixel); };
      Pixel sums[kTogether];
      if (__builtin_expect(term + 1 == end && term->weight == 1, false))  // a copy keeps every bit of a NaN
        each_of<kTogether>([&](int n) WARP_LAMBDA { sums[n] = pixel(n); });
      else each_of<kTogether>([&](int n) WARP_LAMBDA { sums[n] = term->weight * pixel(n); });
      while (++term != end) each_of<kTogether>([&](int n) WARP_LAMBDA { sums[n] += term->weight * pixel(n); });
      each_of<kTogether>([&](int n) WARP_LAMBDA { store(to[n] + i, sums[n]); });
    }
  }
};

}  // namespace warp::WARP_TARGET
