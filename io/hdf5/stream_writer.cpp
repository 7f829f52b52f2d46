#include <cstring>

#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "io/hdf5/stream_file.h"

namespace fringe::hdf5 {
namespace {

Shape frame_shape(const Spec& spec, const std::vector<std::string>& axes) {
  Shape shape;
  for (const std::string& name : axes) shape.push_back(spec.size(name));
  return shape;
}

// An empty dataset that grows by rows of `shape`. Chunks hold whole rows, unless those are huge.
Dataset create_rows(const Group& file, const std::string& name, DType type, Shape shape,
                    std::optional<std::int64_t> expected_rows, Storage storage) {
  constexpr std::int64_t usual_bytes = 1 << 20;
  constexpr std::int64_t most_bytes = 1 << 30;
  const std::int64_t rows = ceil_div(usual_bytes, count_of(shape) * size_of(type));
  shape.insert(shape.begin(), 0);
  storage.chunk = shape;
  // A short first sequence may be one of many.
  storage.chunk[0] = std::clamp(expected_rows.value_or(rows), ceil_div(rows, 16), rows);
  for (std::int64_t& size : storage.chunk) {
    while (size > 1 && count_of(storage.chunk) * size_of(type) > most_bytes)
      size = ceil_div(size, 2);
  }
  return file.create_dataset(name, type, shape, storage);
}

void write_clock(const Object& object, const Spec& spec) {
  if (!spec.clock) return;
  if (has_date(spec)) object.set_attribute("start_time", spec.clock->start.iso(18));
  object.set_attribute("sample_rate", spec.clock->rate.value());
  object.set_attribute("exact_sample_rate", spec.clock->rate.text());
}

void write_description(const Group& section, const Spec& spec) {
  write_clock(section, spec);
  if (spec.clock && spec.clock->times) {
    std::vector<std::string> times;
    for (const Time& time : *spec.clock->times) times.push_back(time.iso(18));
    section.write("frame_times", times);
  }
  if (spec.band) {
    section.write("frequencies", spec.band->frequencies_hz);
    section.set_attribute("channel_width", spec.band->channel_width_hz);
    section.set_attribute("sideband", spec.band->sideband == Sideband::upper ? "upper" : "lower");
  }
  if (spec.scale) section.write("scale", {*spec.scale, frame_shape(spec, spec.axis_names())});
  if (spec.phase_center) {
    section.set_attribute("phase_center",
                          std::vector{spec.phase_center->ra_rad, spec.phase_center->dec_rad});
    section.set_attribute("phase_center_name", spec.phase_center->name);
    if (spec.phase_center->motion)
      write_motion(section.create_group("motion"), *spec.phase_center->motion);
  }
  if (spec.records) write_records(section.create_group("columns"), *spec.records);
  section.set_attribute("cables_corrected", spec.cables_corrected);
  if (spec.attributes.empty()) return;
  const Group attributes = section.create_group("attributes");
  for (const auto& [key, value] : spec.attributes) attributes.set_attribute(key, value);
}

void write_labels(const Group& file, const Spec& spec) {
  if (spec.telescope) write_telescope(file.create_group("telescope"), *spec.telescope);
  if (spec.telescope && spec.attributes.contains(stated::x_orientation)) {
    file.object("telescope").set_attribute("x_orientation", "unknown");
  }
  if (!spec.products.empty()) file.write("products", spec.products);
  if (!spec.baselines.empty()) {
    std::vector<std::int32_t> pairs;
    for (const Baseline& pair : spec.baselines)
      pairs.insert(pairs.end(), {pair.first, pair.second});
    file.write("baselines", {pairs, {std::ssize(spec.baselines), 2}});
  }
  for (std::size_t index = 0; index < spec.axes.size(); ++index) {
    const Axis& axis = spec.axes[index];
    if (axis.coordinates.empty()) continue;
    const std::string name = concat("coordinates/", index + 1);
    file.write(name, axis.coordinates);
    file.object(name).set_attribute("axis", axis.name);
    file.object(name).set_attribute("unit", axis.unit);
  }
}

std::vector<std::string> with_frame_axis(const Spec& spec, std::vector<std::string> names) {
  names.insert(names.begin(), spec.frame_axis);
  return names;
}

}  // namespace

StreamWriter::StreamWriter(const std::string& path, const Spec& spec, const std::string& pipeline,
                           Compression compression, bool sync, std::int64_t first_frame)
    : file_(path, sync) {
  file_.set_attribute("format", stream_format);
  file_.set_attribute("format_version", 1);
  file_.set_attribute("fringe_version", FRINGE_VERSION);
  file_.set_attribute("pipeline", pipeline);
  file_.set_attribute("complete", false);
  data_ =
      create_rows(file_, "data", spec.dtype == DType::ci4 ? DType::ci8 : spec.dtype,
                  frame_shape(spec, spec.axis_names()), spec.frames, {.compression = compression});
  data_.set_attribute("axes", with_frame_axis(spec, spec.axis_names()));
  data_.set_attribute("element_type", std::string(name_of(spec.dtype)));
  if (spec.validity) {
    weights_ = create_rows(file_, "weights", DType::f32, frame_shape(spec, spec.validity->axes), 1,
                           {.compression = Compression::lzf, .fill = 1.0F});
    weights_.set_attribute("axes", with_frame_axis(spec, spec.validity->axes));
    weights_.set_attribute("frames_per_row", spec.validity->run);
    weights_.set_attribute("all_ones", true);
  }
  write_labels(file_, spec);
  begin_sequence(spec, first_frame);
  file_.flush();
}

void StreamWriter::begin_sequence(const Spec& spec, std::int64_t first_frame) {
  const std::int64_t into_run = first_frame % spec.validity.value_or(Validity{}).run;
  sequence_start_ = frames_ - into_run;
  left_out_ = first_frame - into_run;
  first_weight_row_ = weight_rows_;
  write_section(spec);
}

void StreamWriter::update(const Spec& spec) {
  const auto band = [](const Spec& of) {
    const Band own = of.band.value_or(Band{});
    return std::tuple(own.frequencies_hz, own.channel_width_hz, own.sideband);
  };
  const auto rate = [](const Spec& of) { return of.clock.value_or(Clock{}).rate; };
  const bool other_columns = spec.records && spec.records->columns != spec_.records->columns;
  if (other_columns || spec.scale != spec_.scale || spec.phase_center != spec_.phase_center ||
      spec.cables_corrected != spec_.cables_corrected || spec.attributes != spec_.attributes ||
      band(spec) != band(spec_) || rate(spec) != rate(spec_)) {
    write_section(spec);
  }
}

void StreamWriter::write_section(const Spec& spec) {
  if (section_start_ == frames_)
    file_.remove(concat("sequences/", --sections_));  // It has no frames.
  section_start_ = frames_;
  spec_ = spec;
  Spec rest = spec;
  const std::int64_t played = frames_ - sequence_start_;
  if (rest.clock) rest.clock = rest.clock->advanced(left_out_ + played);
  const Group section = file_.create_group(concat("sequences/", sections_++));
  section.set_attribute("first_frame", frames_);
  section.set_attribute("frames_before", played);
  if (spec.validity) section.set_attribute("first_weight_row", first_weight_row_);
  write_description(section, rest);
  if (spec.records || (spec.phase_center && spec.phase_center->motion))
    file_.set_attribute("format_version", stream_format_version);
  if (frames_ == 0) write_clock(data_, rest);
}

void StreamWriter::write(const std::byte* samples, std::int64_t frames, const float* weights) {
  if (spec_.validity) write_weights(frames, weights);
  if (spec_.dtype == DType::ci4) {
    wide_.resize(2 * frames * spec_.elements());
    for (std::size_t i = 0; i < wide_.size(); i += 2) {
      const ci4 sample{std::to_integer<std::uint8_t>(samples[i / 2])};
      wide_[i] = static_cast<std::byte>(sample.real());
      wide_[i + 1] = static_cast<std::byte>(sample.imag());
    }
    samples = wide_.data();
  }
  data_.append(frames, samples);
  frames_ += frames;
  file_.check();
}

void StreamWriter::write_weights(std::int64_t frames, const float* weights) {
  const std::int64_t played = frames_ - sequence_start_;
  const std::int64_t first = first_weight_row_ + (played / spec_.validity->run);
  weight_rows_ = first_weight_row_ + ceil_div(played + frames, spec_.validity->run);
  weights_.resize(weight_rows_);
  if (weights == nullptr) return;
  // Rows that are never written read as ones, and take no room.
  const std::int64_t cells = spec_.cells();
  const auto row_at = [&](std::int64_t row) { return weights + ((row - first) * cells); };
  const auto is_whole = [&](std::int64_t row) {
    const float* values = row_at(row);
    return values[0] == 1 && std::memcmp(values, values + 1, (cells - 1) * sizeof(float)) == 0;
  };
  // One write costs as much as compressing a few kilobytes, so short stretches of ones go too.
  const std::int64_t longest_gap = 4096 / cells;
  for (std::int64_t row = first; row < weight_rows_; ++row) {
    if (is_whole(row)) continue;
    const std::int64_t start = row;
    for (std::int64_t next = row + 1; next < std::min(weight_rows_, row + 2 + longest_gap);
         ++next) {
      if (!is_whole(next)) row = next;
    }
    if (std::exchange(all_ones_, false)) weights_.set_attribute("all_ones", false);
    weights_.write(weights_.rows(start, row + 1 - start), row_at(start));
  }
}

void write_change(const Group& file, std::int64_t index, std::int64_t frame, const Event& change) {
  const Group event = file.create_group(concat("events/", index));
  event.set_attribute("frame", frame);
  event.set_attribute("block", change.block);
  event.set_attribute("param", change.param);
  event.set_attribute("value", change.value);
  if (change.time) event.set_attribute("time", change.time->iso());
}

void StreamWriter::close(bool complete) {
  file_.set_attribute("complete", complete);
  file_.close();
}

}  // namespace fringe::hdf5
