#include "io/uvh5/reader.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "fringe/error.h"
#include "fringe/sky.h"
#include "io/uvh5/header.h"
#include "io/uvh5/setup.h"
#include "io/uvh5/writer.h"

namespace fringe::uvh5 {
namespace {

constexpr std::int64_t cache_bytes = 64 << 20;
constexpr std::int64_t read_elements = 1 << 16;
constexpr std::int64_t most_rows = 100'000'000;

// Gives each count the sign of its flag. Some correlators leave nsamples at zero: such data gets a
// weight of 1, and the result says so. It works on the bits, so as to be vector instructions.
bool counts_to_weights(std::span<const cf32> values, const std::int8_t* __restrict flags,
                       float* __restrict counts) {
  constexpr std::uint32_t infinite = 0x7F80'0000;
  const auto bits = [](float number) { return std::bit_cast<std::uint32_t>(number); };
  const auto mask = [](bool set) { return -static_cast<std::uint32_t>(set); };
  const auto* parts = reinterpret_cast<const float*>(values.data());
  std::uint32_t any = 0;
  for (std::size_t n = 0; n < values.size(); ++n) {
    const float re = parts[2 * n];
    const float im = parts[(2 * n) + 1];
    const std::uint32_t flagged =
        mask(flags[n] != 0) | mask((bits(re + im) & infinite) == infinite);
    const std::uint32_t count = bits(counts[n]) & mask(bits(counts[n]) < infinite);
    const std::uint32_t uncounted =
        mask(count == 0) & ~flagged & mask((bits(re) | bits(im)) << 1 != 0);
    counts[n] = std::bit_cast<float>(count | (uncounted & bits(1)) | (flagged << 31));
    any |= uncounted;
  }
  return any != 0;
}

// A length that the compiler knows saves a call.
template <class T>
void copy_products(const T* from, std::int64_t products, T* to) {
  if (products == 4) {
    std::memcpy(to, from, 4 * sizeof(T));
  } else {
    for (std::int64_t n = 0; n < products; ++n) to[n] = from[n];
  }
}

}  // namespace

Reader::Reader(const std::string& path) {
  const hdf5::Group file = hdf5::open(path);
  if (!file.has("Header") || !file.has("Data/visdata")) {
    throw Error("'", path, "' is not UVH5: it lacks /Header or /Data/visdata; try read_hdf5");
  }
  if (file.has_attribute("fringe_format") &&
      file.attribute("fringe_format").integer() > format_version) {
    throw Error("'", path, "' was written by a later version of Fringe; update this one");
  }
  const hdf5::Group header = file.group("Header");
  spec_.dtype = DType::cf32;
  spec_.finite = true;  // What is not is flagged.
  spec_.band = read_band(header);
  Telescope telescope = telescope_of(header);
  read_setup(header, telescope, spec_);
  spec_.telescope = std::make_shared<Telescope>(std::move(telescope));
  if (header.has_dataset("eq_coeffs")) {
    warnings_.emplace("the file's eq_coeffs are neither taken out of the data nor passed on");
  }
  spec_.products = read_products(header);
  spec_.validity = {{"channel", "baseline", "product"}};

  visdata_ = file.dataset("Data/visdata", cache_bytes);
  flags_ = file.dataset("Data/flags", cache_bytes);
  nsamples_ = file.dataset("Data/nsamples", cache_bytes);
  shape_ = visdata_.shape();
  const std::int64_t channels = ssize(spec_.band->frequencies_hz);
  const std::int64_t rows = hdf5::count_of(header.dataset("time_array").shape());
  if (rows < 1 || rows > most_rows)
    throw Error("'", path, "' has ", rows, " rows; it may have 1 to ", most_rows);
  for (const hdf5::Dataset& dataset : {visdata_, flags_, nsamples_}) {
    const hdf5::Shape shape = dataset.shape();
    const hdf5::Shape expected{rows, channels, ssize(spec_.products)};
    if (shape != shape_ || shape.size() < 3 || shape[0] != rows || shape.back() != expected[2] ||
        hdf5::count_of(shape) != hdf5::count_of(expected)) {
      throw Error(dataset.label(), " has the shape ", hdf5::shape_text(shape),
                  ", but the header describes ", hdf5::shape_text(expected));
    }
  }
  index_baselines(header);
  index_times(header);
  if (std::ranges::is_sorted(rows_by_time_))
    in_order_ = {{visdata_, DType::cf32}, {flags_, DType::i8}, {nsamples_, DType::f32}};
  check_uvw(header);
  spec_.axes = {{"channel", channels},
                {"baseline", ssize(spec_.baselines)},
                {"product", ssize(spec_.products)}};
}

// Baselines keep the order in which they first appear.
void Reader::index_baselines(const hdf5::Group& header) {
  std::map<double, int> places;
  for (const Antenna& antenna : spec_.telescope->antennas)
    places.emplace(antenna.number, places.size());
  if (places.size() != spec_.telescope->antennas.size())
    throw Error(header.label(), " gives two antennas the same number");
  const auto place_of = [&](double number) {
    if (!places.contains(number))
      throw Error(header.label(), " has data of antenna ", number, ", which antenna_numbers lacks");
    return places.at(number);
  };
  const std::vector<double> first = read_numbers(header, "ant_1_array", shape_[0]);
  const std::vector<double> second = read_numbers(header, "ant_2_array", shape_[0]);
  std::map<std::pair<double, double>, std::int32_t> known;
  for (std::int64_t row = 0; row < shape_[0]; ++row) {
    const auto [entry, is_new] = known.try_emplace({first[row], second[row]}, known.size());
    if (is_new) spec_.baselines.push_back({place_of(first[row]), place_of(second[row])});
    baseline_of_row_.push_back(entry->second);
  }
}

void Reader::index_times(const hdf5::Group& header) {
  const std::int64_t rows = shape_[0];
  const std::vector<double> dates = read_numbers(header, "time_array", rows);
  const std::vector<double> lengths = read_numbers(header, "integration_time", rows);
  const std::vector<double> centres = header.has("phase_center_id_array")
                                          ? read_numbers(header, "phase_center_id_array", rows)
                                          : std::vector<double>(rows);
  rows_by_time_.resize(rows);
  std::iota(rows_by_time_.begin(), rows_by_time_.end(), 0);
  std::ranges::sort(rows_by_time_, {},
                    [&](std::int64_t row) { return std::pair(dates[row], row); });

  std::vector<std::size_t> last_seen(spec_.baselines.size());
  for (std::int64_t place = 0; place < rows; ++place) {
    const std::int64_t row = rows_by_time_[place];
    const auto centre = static_cast<std::int64_t>(centres[row]);
    if (!(lengths[row] > 0 && lengths[row] < 1e9))
      throw Error(header.label(), " has an integration_time of ", lengths[row], " s");
    const bool same_length =
        place > 0 && std::abs(lengths[row] / sequences_.back().integration_s - 1) < 1e-3;
    const bool same_centre = place > 0 && centre == sequences_.back().phase_center_id;
    if (place == 0 || dates[row] != dates[rows_by_time_[place - 1]]) {
      if (!same_length || !same_centre) {
        sequences_.push_back({lengths[row], centre, read_field(header, centre, dates[row])});
      }
      Sequence& sequence = sequences_.back();
      sequence.starts.push_back(
          Time::from_utc_julian_date({dates[row], 0}).plus(-sequence.integration_s / 2));
      sequence.times.push_back(ssize(time_starts_));
      time_starts_.push_back(place);
    } else if (!same_centre) {
      throw Error(header.label(), " has two phase centres at one time; select one with pyuvdata");
    } else if (!same_length) {
      warnings_.emplace(
          "baselines of one time have different integration times; the first one's is used");
    }
    if (std::exchange(last_seen[baseline_of_row_[row]], time_starts_.size()) ==
        time_starts_.size()) {
      throw Error(header.label(), " holds one baseline twice at the Julian date ", dates[row]);
    }
  }
  time_starts_.push_back(rows);
}

// Blocks work out uvw from the antennas, so say if the file's own differ. If they are negated, the
// data is conjugated too. The first time will do.
void Reader::check_uvw(const hdf5::Group& header) {
  const Telescope& telescope = *spec_.telescope;
  const Sequence& first = sequences_[0];
  const Pointing at = first.field.center ? point_at(telescope, *first.field.center,
                                                    first.starts[0].plus(first.integration_s / 2))
                                         : Pointing{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  const hdf5::Dataset dataset = header.dataset("uvw_array");
  if (dataset.shape() != hdf5::Shape{shape_[0], 3})
    throw Error(dataset.label(), " has the shape ", hdf5::shape_text(dataset.shape()));
  std::array<bool, 2> fits{true, true};  // As it is, and negated.
  std::array<double, 2> misfits{};
  const std::int64_t stride = ceil_div(time_starts_[1], 256);
  for (std::int64_t place = 0; place < time_starts_[1]; place += stride) {
    const std::int64_t row = rows_by_time_[place];
    const auto [a, b] = spec_.baselines[baseline_of_row_[row]];
    Vector3 stored{};
    dataset.read(dataset.rows(row, 1), DType::f64, stored.data());
    const double slack_m = 1 + (2e-4 * std::sqrt(dot(stored, stored)));
    for (int i = 0; const Vector3& axis : {at.u, at.v, at.w}) {
      const double expected =
          dot(telescope.antennas[b].enu_m, axis) - dot(telescope.antennas[a].enu_m, axis);
      fits = {fits[0] && std::abs(stored[i] - expected) < slack_m,
              fits[1] && std::abs(stored[i] + expected) < slack_m};
      misfits[0] += std::pow(stored[i] - expected, 2);
      misfits[1] += std::pow(stored[i] + expected, 2);
      ++i;
    }
  }
  conjugated_ = 16 * misfits[1] < misfits[0];
  if (conjugated_) {
    warnings_.emplace(
        "the file's uvw are the negatives of the usual ones, so its visibilities are conjugated "
        "to the usual convention, as pyuvdata does");
  }
  if (!fits[conjugated_ ? 1 : 0]) {
    warnings_.emplace("the file's uvw do not match its antenna positions; the positions are used");
  }
}

std::set<std::string> Reader::keep_source(const std::string& name) {
  std::set<std::string> names;
  for (Sequence& scan : std::exchange(sequences_, {})) {
    names.insert(scan.field.name);
    if (scan.field.name != name) continue;
    Sequence* last = sequences_.empty() ? nullptr : &sequences_.back();
    if (last == nullptr || last->phase_center_id != scan.phase_center_id ||
        std::abs((scan.integration_s / last->integration_s) - 1) >= 1e-3) {
      sequences_.push_back(std::move(scan));
      continue;
    }
    last->starts.insert(last->starts.end(), scan.starts.begin(), scan.starts.end());
    last->times.insert(last->times.end(), scan.times.begin(), scan.times.end());
  }
  return names;
}

Contents Reader::contents(int sequence) const {
  const Sequence& part = sequences_.at(sequence);
  const Clock even{part.starts[0], Rational(1) / Rational::from_double(part.integration_s)};
  Contents contents{.spec = spec_,
                    .observation = {.sample_rate = even.rate,
                                    .start_time = even.start,
                                    .frequencies_hz = spec_.band->frequencies_hz,
                                    .channel_width_hz = spec_.band->channel_width_hz},
                    .frames = ssize(part.starts),
                    .start_error_s = 2 * julian_date_resolution_s};
  part.field.describe(contents.spec);
  contents.scratch_bytes = (spec_.elements() + (4 * reading_threads() * read_elements)) * 4;
  for (const hdf5::RowReader& rows : in_order_) contents.scratch_bytes += rows.scratch_bytes();
  for (std::int64_t frame = 0; frame < contents.frames && !contents.times; ++frame) {
    if (std::abs(part.starts[frame].seconds_since(even.time_of(frame))) >
        julian_date_resolution_s) {
      contents.times = std::make_shared<std::vector<Time>>(part.starts);
    }
  }
  return contents;
}

void Reader::read_rows(std::int64_t first, std::int64_t count, cf32* visibilities, float* weights,
                       Executor& executor) {
  const std::int64_t channels = spec_.axes[0].size;
  const std::int64_t baselines = spec_.axes[1].size;
  const std::int64_t products = spec_.axes[2].size;
  hdf5::Slab slab{hdf5::Shape(shape_.size()), shape_};
  slab.start[0] = first;
  slab.count[0] = count;
  const auto read_into = [&]<class T>(int index, const hdf5::Dataset& dataset,
                                      std::vector<T>& values) {
    values.resize(count * channels * products);
    if (in_order_.empty()) return dataset.read(slab, *dtype_of<T>, values.data());
    in_order_[index].read(first, count, values.data(), executor);
  };
  read_into(0, visdata_, row_values_);
  read_into(1, flags_, row_flags_);
  read_into(2, nsamples_, row_counts_);

  std::atomic<bool> uncounted = false;
  const std::int64_t size = count * channels * products;
  executor.parallel_for(ceil_div(size, read_elements), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t at = task * read_elements;
    const std::span values(&row_values_[at], std::min(read_elements, size - at));
    if (counts_to_weights(values, &row_flags_[at], &row_counts_[at])) uncounted = true;
    if (!conjugated_) return;
    for (cf32& value : values) value = std::conj(value);
  });
  const auto place_channel = [&](std::int64_t channel) {
    for (std::int64_t row = 0; row < count; ++row) {
      const std::int64_t from = ((row * channels) + channel) * products;
      const std::int64_t to = ((channel * baselines) + baseline_of_row_[first + row]) * products;
      copy_products(&row_values_[from], products, visibilities + to);
      copy_products(&row_counts_[from], products, weights + to);
    }
  };
  const std::int64_t each = ceil_div(read_elements / 4, count * products);
  executor.parallel_for(ceil_div(channels, each), [&](std::int64_t task, int /*thread*/) {
    for (auto channel = task * each; channel < std::min(channels, (task + 1) * each); ++channel)
      place_channel(channel);
  });
  if (uncounted)
    warnings_.emplace("the file has unflagged data whose nsamples is 0; it is given a weight of 1");
}

void Reader::read(int sequence, std::int64_t frame, cf32* visibilities, float* weights,
                  Executor& executor) {
  const std::int64_t time = sequences_.at(sequence).times[frame];
  const std::int64_t end = time_starts_.at(time + 1);
  if (end - time_starts_[time] < ssize(spec_.baselines)) {
    std::fill_n(visibilities, spec_.elements(), cf32{});
    std::fill_n(weights, spec_.elements(), 0.0F);
  }
  const std::int64_t most =
      ceil_div(executor.threads() * read_elements * ssize(spec_.baselines), spec_.elements());
  for (std::int64_t place = time_starts_[time]; place < end;) {
    const std::int64_t first = rows_by_time_[place];
    std::int64_t count = 1;
    while (count < most && place + count < end && rows_by_time_[place + count] == first + count)
      ++count;
    read_rows(first, count, visibilities, weights, executor);
    place += count;
  }
}

}  // namespace fringe::uvh5
