#include "io/cal/calh5_writer.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "core/stream/products.h"
#include "io/rows/row_writer.h"
#include "io/uvh5/setup.h"

namespace fringe::cal {
namespace {

constexpr int time_axis = 2;

// pyuvdata demands feeds and mounts of a table. Where nobody has stated them, they are what
// Fringe has assumed: feeds along the axes, on a mount of no known kind.
void write_setup(const hdf5::Group& header, const Spec& spec, const std::string& feeds) {
  uvh5::Setup setup = uvh5::setup_of(spec);
  const std::vector<Antenna>& antennas = spec.telescope->antennas;
  if (!setup.contains("feed_array")) {
    const bool circular = feeds.find_first_of("RL") != std::string::npos;
    const bool east = spec.telescope->x_orientation == XOrientation::east;
    std::vector<std::string> letters;
    std::vector<double> angles;
    for (std::size_t feed = 0; feed < 2 * antennas.size(); ++feed) {
      letters.emplace_back(1, (circular ? "rl" : "xy")[feed % 2]);
      angles.push_back(!circular && east == (feed % 2 == 0) ? std::numbers::pi / 2 : 0);
    }
    setup["Nfeeds"] = std::int64_t{2};
    setup["feed_angle"] = {angles, {std::ssize(antennas), 2}};
    (setup["feed_array"] = letters).shape = {std::ssize(antennas), 2};
  }
  setup.try_emplace("mount_type", std::vector<std::string>(antennas.size(), "other"));
  for (const char* name : {"x_orientation", "vis_units", "pol_convention"}) setup.erase(name);
  for (const auto& [name, data] : setup) header.write(name, data);
}

}  // namespace

Calh5Writer::Calh5Writer(const std::string& path, const Spec& spec, const GainLabels& labels,
                         const Method& method, const std::string& pipeline_text, bool sync)
    : file_(path, sync),
      shape_{std::ssize(labels.numbers), std::ssize(labels.frequencies_hz), 1,
             std::ssize(labels.feeds)},
      has_ranges_(method.spans_integrations) {
  file_.set_attribute("fringe_format", format_version);
  file_.set_attribute("fringe_version", FRINGE_VERSION);
  file_.set_attribute("pipeline", pipeline_text);
  file_.set_attribute("cables_corrected", spec.cables_corrected);
  const hdf5::Group header = file_.create_group("Header");
  header.write("version", "0.1");
  header.write("history",
               "Written by Fringe " FRINGE_VERSION "; the attribute 'pipeline' says how.\n");
  header.write("cal_type", "gain");
  header.write("cal_style", "sky");
  header.write("gain_convention", "divide");
  header.write("wide_band", false);
  header.write("ref_antenna_name", method.reference);
  header.write("sky_catalog", method.sky);
  uvh5::write_telescope(header, *spec.telescope);
  write_setup(header, spec, labels.feeds);

  std::vector<std::string> hands;
  for (const char feed : labels.feeds) hands.emplace_back(2, feed);
  feed_order_ = product_order(hands);
  std::vector<std::int64_t> jones;
  jones.reserve(feed_order_.size());
  for (const int place : feed_order_) jones.push_back(product_code(hands[place]));
  header.write("Nants_data", shape_[0]);
  header.write("ant_array",
               std::vector<std::int64_t>(labels.numbers.begin(), labels.numbers.end()));
  header.write("Nfreqs", shape_[1]);
  header.write("freq_array", labels.frequencies_hz);
  header.write("channel_width", labels.widths_hz);
  header.write("Njones", shape_[3]);
  header.write("jones_array", jones);

  count_ = header.create_dataset("Ntimes", DType::i64, {});
  dates_ = has_ranges_
               ? header.create_dataset("time_range", DType::f64, {0, 2}, {.chunk = {256, 2}})
               : header.create_dataset("time_array", DType::f64, {0}, {.chunk = {512}});
  lengths_ = header.create_dataset("integration_time", DType::f64, {0}, {.chunk = {512}});
  hdf5::Shape empty = shape_;
  empty[time_axis] = 0;
  gains_ = file_.create_dataset("Data/gains", DType::cf32, empty,
                                {.chunk = shape_, .growing_axis = time_axis});
  flags_ = file_.create_dataset("Data/flags", DType::i8, empty,
                                {.chunk = shape_, .boolean = true, .growing_axis = time_axis});
  file_.check();
}

void Calh5Writer::add(Time middle, double length_s, std::span<const cf32> gains,
                      std::span<const std::int8_t> flags) {
  std::vector<cf32> values;
  std::vector<std::int8_t> flagged;
  for (std::int64_t antenna = 0; antenna < shape_[0]; ++antenna) {
    for (std::int64_t channel = 0; channel < shape_[1]; ++channel) {
      for (const int feed : feed_order_) {
        const std::int64_t index = (((channel * shape_[0]) + antenna) * shape_[3]) + feed;
        values.push_back(std::conj(gains[index]));  // pyuvdata divides by G1 conj(G2).
        flagged.push_back(flags[index]);
      }
    }
  }
  const hdf5::Slab slab{{0, 0, times_, 0}, shape_};
  ++times_;
  for (const hdf5::Dataset* dataset : {&gains_, &flags_}) dataset->resize(times_, time_axis);
  gains_.write(slab, values.data());
  flags_.write(slab, flagged.data());
  const auto date = [&](double offset_s) { return middle.plus(offset_s).utc_julian_date().sum(); };
  // pyuvdata refuses ranges that overlap, even by rounding.
  const std::array dates{has_ranges_ ? std::max(last_date_, date(-length_s / 2)) : date(0),
                         date(length_s / 2)};
  last_date_ = dates[1];
  dates_.append(1, dates.data());
  lengths_.append(1, &length_s);
  count_.write({}, &times_);
  file_.check();
}

}  // namespace fringe::cal
