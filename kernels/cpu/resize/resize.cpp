// Resizing one axis at a time, a few rows at a time.
//
//   Averager       y, z, then x: most of the image is only streamed through, and few rows are left to sum along x
//   Interpolator   x, y, then z, as in any other warp: each row of the image is summed once, and kept while it is
//   needed
//
// windows.h has the weights, rows.h the sums along y and z, and columns.h those along x. halve.h needs neither.
#include "resize.h"

#include <utility>

#include "columns.h"
#include "halve.h"

namespace warp::WARP_TARGET {
namespace {

constexpr i64 kPanel = 1 << 14;  // elements of a row that are worked on at once. Memory is slow to give shorter runs
constexpr i64 kBand = 32;        // rows of each slice of a volume, which then stay in the cache

// Some rows of some slices of one image.
struct Slab {
  i64 batch;
  Range rows, slices;
};

// Visits the few slabs that hold a range of rows, which are numbered along y, z and then the batch.
template <class Visit>
void for_each_slab(const ResizeJob& job, Range rows, Visit visit) {
  const i64 height = job.axis[1].points, depth = job.axis[2].points;
  while (length(rows) > 0) {
    const i64 y = rows.begin % height, z = rows.begin / height % depth;
    const i64 slices = y == 0 ? at_most(length(rows) / height, depth - z) : 0;
    const Range ys{y, at_most(y + length(rows), height)};
    visit(Slab{rows.begin / height / depth, ys, {z, z + at_least<i64>(slices, 1)}});
    rows.begin += length(ys) * at_least<i64>(slices, 1);
  }
}

WARP_INLINE bool is_interleaved(const Array& array, i64 channels, i64 width) {
  return channels > 1 && array.channel == 1 && (array.stride[0] == channels || width == 1);
}

// How many channels go through together, as one row of elements.
int channels_together(const ResizeJob& job) {
  const bool both = is_interleaved(job.image, job.channels, job.axis[0].image.extent) &&
                    is_interleaved(job.out, job.channels, job.axis[0].points);
  return both ? int(job.channels) : 1;
}

WARP_OUT_OF_LINE char* address_in(const Array& array, i64 batch, i64 channel, i64 x, i64 y, i64 z) {
  const i64 offset =
      batch * array.batch + channel * array.channel + x * array.stride[0] + y * array.stride[1] + z * array.stride[2];
  return array.data + offset * size_of(array.type);
}

// Some columns of the result, in one image and in the channels that go together: what both orders of work share.
template <class Real>
class Panel {
 public:
  Panel(const ResizeJob& job, const Windows<Real>& windows, Span span)
      : job(job), span(span), channels(channels_together(job)), read_length(length(span.pixels) * channels),
        written_length(length(span.points) * channels), columns(job, windows, span, channels),
        spare(2, at_least(read_length, written_length)), data(at_least(job.axis[1].width, job.axis[2].width)),
        weights(data.size()) {}

  void move_to(i64 new_batch, i64 first_channel) {
    batch = new_batch;
    channel = first_channel;
    const Real across = column_total<Real>(job);
    for (int row = 0; row < kRows; ++row)
      for (int c = 0; c < channels; ++c) columns.row(row)[c - channels] = across * summed_fill<Real>(job, channel + c);
  }

 protected:
  const ResizeJob& job;
  const Span span;
  const int channels;
  const i64 read_length, written_length;
  const Columns<Real> columns;
  const Rows<Real> spare;
  std::vector<const char*> data;
  std::vector<Real> weights;
  i64 batch = 0, channel = 0;

  Row row_in(const Array& array, i64 x, i64 y, i64 z) const {
    return {address_in(array, batch, channel, x, y, z), array.type, channels > 1 ? 1 : array.stride[0]};
  }
  Row image_row(int y, int z) const { return row_in(job.image, span.pixels.begin, y, z); }
  Row out_row(i64 y, i64 z) const { return row_in(job.out, span.points.begin, y, z); }

  // Either of y and z may be kFilled.
  void read(int y, int z, Real* to) const {
    if (y == kFilled || z == kFilled) {
      for (int c = 0; c < channels; ++c) to[c] = summed_fill<Real>(job, channel + c);
      for (i64 i = channels; i < read_length; ++i) to[i] = to[i - channels];
      return;
    }
    read_row(image_row(y, z), read_length, to);
    if (job.alpha_weighted)
      weigh_colours(to, read_length, [](auto... both) WARP_LAMBDA { return premultiplied(both...); });
  }

  // Replaces each colour by `weigh(colour, alpha)`.
  template <class Weigh>
  void weigh_colours(Real* row, i64 count, Weigh weigh) const {
    with_constant<2, 4>(channels, [&]<int C>(Constant<C>) {
      using V = Vector<Real, (C > kRows ? C : kRows)>;
      const auto is_alpha = (lane_numbers<Int<V>>() & (C - 1)) == C - 1;
      for (i64 i = 0; i < count; i += Lane<V>::count) {
        const V values = load<V>(row + i);
        const V alpha = shuffle(values, values, [](int lane) { return lane | (C - 1); });
        store(row + i, select(is_alpha, values, weigh(values, alpha)));
      }
    });
  }

  // `locate(term)` gives the address of a term's row.
  template <class Locate>
  WeightedRows<Real> rows_of(const Window<Real>& window, Locate locate) {
    int count = 0;
    for (const Term<Real>& term : window) {
      data[count] = reinterpret_cast<const char*>(locate(term));
      weights[count++] = term.weight;
    }
    return {data.data(), weights.data(), count};
  }
};

template <class Real>
class Averager : public Panel<Real> {
  using P = Panel<Real>;

 public:
  using P::P;

  void run(const Windows<Real>& ys, const Windows<Real>& zs, const Slab& slab) {
    const i64 height = length(slab.rows), count = height * length(slab.slices);
    for (i64 first = 0; first < count; first += kRows) {
      const i64 rows = at_most<i64>(kRows, count - first);
      const auto y = [&](i64 row) { return slab.rows.begin + (first + row) % height; };
      const auto z = [&](i64 row) { return slab.slices.begin + (first + row) / height; };
      const Real* wide[kRows];
      for (i64 row = 0; row < rows; ++row) {
        sum_slices(ys[y(row)], zs[z(row)], this->columns.row(row));
        wide[row] = this->columns.row(row);
      }
      this->columns.sum(wide, rows, narrow, 0);
      for (i64 row = 0; row < rows; ++row) {
        normalise(narrow[row]);
        write_row(narrow[row], this->written_length, this->out_row(y(row), z(row)));
      }
    }
  }

 private:
  const Rows<Real> narrow{kRows, this->written_length};

  void normalise(Real* sums) const {
    using V = Vector<Real>;
    const Real total = total_weight<Real>(this->job);
    for (i64 i = 0, count = total == 1 ? 0 : this->written_length; i < count; i += Lane<V>::count)
      store(sums + i, load<V>(sums + i) / total);
    if (this->job.alpha_weighted)
      this->weigh_colours(sums, this->written_length,
                          [](auto... both) WARP_LAMBDA { return unpremultiplied(both...); });
  }

  void sum_slices(const Window<Real>& rows, const Window<Real>& slices, Real* to) {
    if (slices.is_copy()) return sum_rows(rows, slices.first->pixel, to);
    for (const Term<Real>& slice : slices) {
      sum_rows(rows, slice.pixel, this->spare[1]);
      add_row(this->spare[1], slice.weight, &slice == slices.first, this->read_length, to);
    }
  }

  void sum_rows(const Window<Real>& rows, int z, Real* to) {
    bool is_as_stored = z != kFilled && !this->job.alpha_weighted;
    for (const Term<Real>& row : rows) is_as_stored &= row.pixel != kFilled;
    if (is_as_stored) {
      const Row top = this->image_row(0, z);
      const i64 bytes = this->job.image.stride[1] * size_of(top.type);
      const auto stored = this->rows_of(rows, [&](const Term<Real>& row) { return top.data + row.pixel * bytes; });
      return sum_into_reals(stored, top, this->read_length, to, this->spare[0]);
    }
    for (const Term<Real>& row : rows) {
      this->read(row.pixel, z, this->spare[0]);
      add_row(this->spare[0], row.weight, &row == rows.first, this->read_length, to);
    }
  }
};

// The rows or slices that some windows read, in order. One that the last few windows read too is not listed again.
template <class Real>
struct Schedule {
  std::vector<int> pixels;
  std::vector<int> places;  // in `pixels`, of each term

  Schedule(const Windows<Real>& windows, Range points, int recent) {
    for (i64 point = points.begin; point < points.end; ++point)
      for (const Term<Real>& term : windows[point]) {
        const int count = int(pixels.size());
        int place = at_least(count - recent, 0);
        while (place < count && pixels[place] != term.pixel) ++place;
        if (place == count) pixels.push_back(term.pixel);
        places.push_back(place);
      }
  }
};

template <class Real>
class Interpolator : public Panel<Real> {
  using P = Panel<Real>;

 public:
  using P::P;

  void run(const Windows<Real>& ys, const Windows<Real>& zs, const Slab& slab) {
    if (is_flat) {
      const auto out = [&](i64 y) { return this->out_row(y, 0); };
      return sum_slice(ys, slab.rows, Schedule(ys, slab.rows, taps), 0, out);
    }
    const Schedule slices(zs, slab.slices, taps);
    for (i64 top = slab.rows.begin; top < slab.rows.end; top += kBand)
      sum_band(ys, {top, at_most(top + kBand, slab.rows.end)}, zs, slab.slices, slices);
  }

 private:
  const bool is_flat = this->job.axis[2].width == 1;
  const int taps = int(this->job.axis[1].width);
  // A window reads up to `taps` recent rows and as many new ones, and rows are made a whole group at a time.
  const int kept_rows = (2 * taps + 2 * kRows - 2) / kRows * kRows, kept_slices = 2 * taps;
  const Rows<Real> rows{kept_rows, this->written_length};
  const Rows<Real> bands{is_flat ? 0 : kept_slices * kBand, this->written_length};

  // A row of the image, where it lies if it holds reals and a whole vector of the image follows it in memory.
  const Real* reals_of(int y, int z, int number) const {
    const bool is_inner = y > 0 && y < this->job.axis[1].image.extent - 1 && z != kFilled;
    const bool is_followed = is_inner && __builtin_llabs(this->job.image.stride[1]) >= Lane<Vector<Real>>::count;
    if (is_followed && this->columns.takes_bare_rows()) {
      const Row row = this->image_row(y, z);
      if (row.type == this->job.real && row.step == 1) return reinterpret_cast<const Real*>(row.data);
    }
    this->read(y, z, this->columns.row(number));
    return this->columns.row(number);
  }

  // Sums slice z of the image along x and y, into the rows `to(y)`.
  template <class To>
  void sum_slice(const Windows<Real>& ys, Range points, const Schedule<Real>& schedule, int z, To to) {
    const int* place = schedule.places.data();
    int made = 0;
    const auto summed_row = [&](const Term<Real>&) {
      for (; *place >= made; made += kRows) {
        const int count = at_most(kRows, int(schedule.pixels.size()) - made);
        const Real* read[kRows];
        for (int row = 0; row < count; ++row) read[row] = reals_of(schedule.pixels[made + row], z, row);
        this->columns.sum(read, count, rows, made % kept_rows);
      }
      return rows[*place++ % kept_rows];
    };
    for (i64 y = points.begin; y < points.end; ++y)
      sum_of_reals(this->rows_of(ys[y], summed_row), this->written_length, to(y), this->spare[0]);
  }

  void sum_band(const Windows<Real>& ys, Range band, const Windows<Real>& zs, Range points,
                const Schedule<Real>& slices) {
    const Schedule schedule(ys, band, taps);
    const auto row_of_slice = [&](int place, i64 y) { return bands[place % kept_slices * kBand + y - band.begin]; };
    const int* places = slices.places.data();
    int made = 0;
    for (i64 z = points.begin; z < points.end; places += zs[z++].size()) {
      const Window<Real> window = zs[z];
      for (int k = 0; k < window.size(); ++k)
        for (; places[k] >= made; ++made)
          sum_slice(ys, band, schedule, slices.pixels[made], [&](i64 y) { return row_of(row_of_slice(made, y)); });
      for (i64 y = band.begin; y < band.end; ++y) {
        const auto locate = [&](const Term<Real>& term) { return row_of_slice(places[&term - window.first], y); };
        sum_of_reals(this->rows_of(window, locate), this->written_length, this->out_row(y, z), this->spare[0]);
      }
    }
  }
};

// Writes the fill into all of a slab but the box `shown`, in `count` channels that go together.
template <class Real>
WARP_OUT_OF_LINE void fill_around(const ResizeJob& job, const Slab& slab, const Range (&shown)[kMaxDims], i64 channel,
                                  int count) {
  const i64 width = job.axis[0].points, size = size_of(job.out.type);
  const bool shows_all_rows = length(shown[1]) == length(slab.rows) && length(shown[2]) == length(slab.slices);
  if (shows_all_rows && length(shown[0]) == width) return;
  const i64 pixels = at_most(width, kPanel / count + 1);
  const Rows<Real> reals(1, pixels * count);
  const Rows<double> elements(1, pixels * count);
  for (i64 i = 0; i < pixels * count; ++i)
    reals[0][i] = i < count ? Real(job.fill[(channel + i) % kFills]) : reals[0][i - count];
  write_row(reals[0], pixels * count, {row_of(elements[0]).data, job.out.type, 1});
  for (i64 z = slab.slices.begin; z < slab.slices.end; ++z)
    for (i64 y = slab.rows.begin; y < slab.rows.end; ++y) {
      const Range kept = contains(shown[1], y) && contains(shown[2], z) ? shown[0] : Range{0, 0};
      for (const Range side : {Range{0, kept.begin}, Range{kept.end, width}}) {
        const i64 at_once = job.out.stride[0] == count ? pixels : 1;
        for (i64 x = side.begin; x < side.end; x += at_once)
          __builtin_memcpy(address_in(job.out, slab.batch, channel, x, y, z), elements[0],
                           at_most(at_once, side.end - x) * count * size);
      }
    }
}

template <class Real, template <class> class Order>
void resize_rows(const ResizeJob& job, Range rows) {
  struct Part {
    Slab slab;
    Windows<Real> ys, zs;
  };
  const Windows<Real> xs(job, 0, {0, job.axis[0].points});
  const Range columns = xs.shown;
  const int together = channels_together(job);
  std::vector<Part> parts;
  for_each_slab(job, rows, [&](const Slab& slab) {
    Part part{slab, {job, 1, slab.rows}, {job, 2, slab.slices}};
    part.slab.rows = part.ys.shown;
    part.slab.slices = part.zs.shown;
    for (i64 channel = 0; channel < job.channels; channel += together)
      fill_around<Real>(job, slab, {columns, part.slab.rows, part.slab.slices}, channel, together);
    parts.push_back(std::move(part));
  });
  for (const Span& span : spans_of(xs, columns, at_least<i64>(kPanel / together, 16))) {
    Order<Real> panel(job, xs, span);
    for (const Part& part : parts)
      for (i64 channel = 0; channel < job.channels; channel += together) {
        panel.move_to(part.slab.batch, channel);
        panel.run(part.ys, part.zs, part.slab);
      }
  }
}

template <template <class> class Order>
void resize_in_order(const ResizeJob& job, Range rows) {
  if (job.real == Type::f32) resize_rows<float, Order>(job, rows);
  else resize_rows<double, Order>(job, rows);
}

constexpr i64 kShortestSide = 8;  // of a result whose windows are worth a table

// The same job, if it is a resize that is faster one axis at a time.
bool as_resize(const Job& job, ResizeJob& resize) {
  if (job.form != Form::affine || present(job.values) || present(job.base) || job.alpha_weighted) return false;
  if (job.ndim < 2 || job.walk[0] != 0 || at_most(job.points[0], job.points[1]) < kShortestSide) return false;
  if (job.out.type == Type::i64 || job.out.type == Type::u64) return false;  // whose whole positions are copied
  i64 taps = 0;
  with_filter(job.mode, [&]<class F>(F) { taps = F::taps; });
  resize = {job.image, job.out, job.batches, job.channels, {}, job.mode, job.real, false, false, {}};
  for (int c = 0; c < kFills; ++c) resize.fill[c] = job.fill[c].value;
  resize.axis[2] = {{1, Padding::border, 0, 1}, 0, 0, 0, 1, 1, 1};
  bool is_taken[kMaxDims] = {};
  for (int a = 0; a < job.ndim; ++a) {
    const double* row = job.matrix[a];
    int along = a;  // the axis of the result. Turning is worth it in a volume, whose points have many taps
    for (int b = 0; job.ndim == 3 && b < 3; ++b) along = row[kBaseColumn + b] != 0 ? b : along;
    for (int b = 0; b < job.ndim; ++b)
      if (b != along && row[kBaseColumn + b] != 0) return false;
    const double step = row[kBaseColumn + along], shift = row[kShiftColumn];
    if (std::exchange(is_taken[along], true)) return false;
    if (!(abs(shift) + abs(step) * double(job.origin[along] + job.points[along]) < kFar / 2)) return false;
    resize.axis[a] = {job.axis[a], step, shift, job.origin[along], job.points[along], 1, taps};
    resize.out.stride[a] = job.out.stride[along];
  }
  return (job.ndim == 3 || job.points[2] == 1) && abs(resize.axis[0].step) <= 2.0 * double(taps);
}

// How many parts of some rows are each worth their own windows.
i64 part_count(i64 rows, i64 row_length) {
  constexpr i64 kLeastValues = 1 << 15, kLeastRows = 64, kMostParts = 1 << 12;
  i64 parts = rows * row_length < 2 * kLeastValues ? 1 : 2;
  while (parts < kMostParts && rows >= 2 * parts * kLeastRows && rows * row_length >= 4 * parts * kLeastValues)
    parts *= 2;
  return parts;
}

}  // namespace

void resize(const ResizeJob& job, const Share& share) {
  if (!halve(job, share.blocks, channels_together(job))) resize_in_order<Averager>(job, share.blocks);
}

bool sample_by_axes(const Job& job, const Share& share) {
  ResizeJob resize;
  if (!as_resize(job, resize)) return false;
  // Each share works out the windows along x again. So a share does the parts that begin in it, which may be none.
  const i64 blocks = job.batches * job.points[2] * job.points[1] * blocks_per_row(job);
  const i64 count = job.batches * resize.axis[2].points * resize.axis[1].points;
  const i64 parts = part_count(count, resize.axis[0].points * job.channels);
  const auto row_at = [&](i64 block) { return (block * parts + blocks - 1) / blocks * count / parts; };
  const Range rows{row_at(share.blocks.begin), row_at(share.blocks.end)};
  if (length(rows) > 0) resize_in_order<Interpolator>(resize, rows);
  return true;
}

}  // namespace warp::WARP_TARGET
