#include <numeric>

#include "fringe/error.h"
#include "io/hdf5/stream_file.h"

namespace fringe::hdf5 {
namespace {

void require_sound(bool condition, const Object& object) {
  if (!condition) throw Error(object.label(), " is damaged: it does not fit the file's data");
}

// What is the same in every sequence.
Spec read_labels(const Group& file, Spec spec) {
  if (file.has("telescope")) {
    spec.telescope = std::make_shared<Telescope>(read_telescope(file.group("telescope")));
  }
  if (file.has("products")) {
    spec.products = file.read("products").words();
    require_sound(std::ssize(spec.products) == spec.size("product"), file.object("products"));
  }
  if (file.has("baselines")) {
    const std::vector<std::int64_t> pairs = file.read("baselines").integers();
    const std::int64_t antennas =
        spec.telescope ? std::ssize(spec.telescope->antennas) : max_axis_length;
    require_sound(std::ssize(pairs) == 2 * spec.size("baseline") && std::ranges::min(pairs) >= 0 &&
                      std::ranges::max(pairs) < antennas,
                  file.object("baselines"));
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      spec.baselines.push_back({static_cast<int>(pairs[i]), static_cast<int>(pairs[i + 1])});
    }
  }
  for (std::size_t index = 0; index < spec.axes.size(); ++index) {
    const std::string name = concat("coordinates/", index + 1);
    if (!file.has(name)) continue;
    const Dataset table = file.dataset(name);
    spec.axes[index].coordinates = table.read().reals();
    spec.axes[index].unit = table.attribute("unit").text();
    require_sound(std::ssize(spec.axes[index].coordinates) == spec.axes[index].size, table);
  }
  return spec;
}

class Section : public ArrayRecording {
 public:
  using ArrayRecording::ArrayRecording;

  void describe(const Group& section, std::optional<std::int64_t> end) {
    first_row = section.attribute("first_frame").integer();
    const std::int64_t last = std::min(end.value_or(frames), frames);
    require_sound(first_row >= 0 && first_row <= last, section);
    frames = last - first_row;
    starts_sequence = first_row > 0;
    const auto text = [&](const char* name) { return section.attribute(name).text(); };
    if (section.has_attribute("exact_sample_rate")) {
      observation.sample_rate = Rational::parse(text("exact_sample_rate"));
      require_sound(observation.sample_rate->numerator() > 0, section);
    }
    if (section.has_attribute("start_time"))
      observation.start_time = Time::parse(text("start_time"));
    if (section.has("frame_times")) {
      auto list = std::make_shared<std::vector<Time>>();
      for (const std::string& time : section.read("frame_times").words())
        list->push_back(Time::parse(time));
      times = std::move(list);
    }
    if (section.has("frequencies")) {
      const std::vector<double>& centres = observation.frequencies_hz =
          section.read("frequencies").reals();
      const bool descends = centres.size() > 1 && centres[1] < centres[0];
      observation.channel_width_hz =
          section.attribute("channel_width").real() * (descends ? -1 : 1);
      observation.sideband = text("sideband") == "lower" ? Sideband::lower : Sideband::upper;
    }
    if (section.has("scale")) {
      const std::vector<double> scale = section.read("scale").reals();
      require_sound(std::ssize(scale) == spec.elements(), section);
      spec.scale = std::make_shared<std::vector<float>>(scale.begin(), scale.end());
    }
    if (section.has_attribute("phase_center")) {
      const std::vector<double> angles = section.attribute("phase_center").reals();
      require_sound(angles.size() == 2, section);
      spec.phase_center = {angles[0], angles[1], text("phase_center_name")};
      if (section.has("motion"))
        spec.phase_center->motion =
            std::make_shared<const Motion>(read_motion(section.group("motion")));
    }
    if (section.has("columns")) {
      spec.records = read_records(section.group("columns"));
      require_sound(spec.dtype == DType::f64 && spec.axes.size() == 1 &&
                        std::ssize(spec.records->columns) == spec.elements(),
                    section);
    }
    spec.cables_corrected = section.attribute("cables_corrected").integer() != 0;
    if (!section.has("attributes")) return;
    const Object attributes = section.object("attributes");
    for (const std::string& key : attributes.attribute_names()) {
      spec.attributes[key] = attributes.attribute(key).text();
    }
  }

  // `stored_names` and `names` are the data's axes, as written and as they are to be called.
  void add_weights(const Dataset& weights, const Group& section,
                   const std::vector<std::string>& stored_names,
                   const std::vector<std::string>& names) {
    run_ = weights.attribute("frames_per_row").integer();
    frames_before_ = section.attribute("frames_before").integer();
    first_weight_row_ = section.attribute("first_weight_row").integer();
    constexpr std::int64_t most = std::int64_t{1} << 56;
    require_sound(run_ >= 1 && run_ <= 1 << 30 && frames_before_ >= 0 && frames_before_ < most &&
                      first_weight_row_ >= 0 && first_weight_row_ < most,
                  weights);
    spec.validity = {{}, std::gcd(run_, frames_before_)};
    const std::vector<std::string> axes = stored_axes(weights);
    for (std::size_t i = 1; i < names.size(); ++i) {
      if (std::ranges::count(axes, stored_names[i]) > 0) spec.validity->axes.push_back(names[i]);
    }
    require_sound(count_of(weights.rows(0, 1).count) == spec.cells(), weights);
    if (weights.attribute("all_ones").integer() == 0) weights_ = weights;
  }

  void read(std::int64_t first, std::int64_t count, const Window& window) override {
    ArrayRecording::read(first, count, window);
    if (!weights_) return;
    const std::int64_t cells = spec.cells();
    const std::int64_t first_run = (frames_before_ + first) / run_;
    const std::int64_t runs = ceil_div(frames_before_ + first + count, run_) - first_run;
    std::vector<float> values(runs * cells);
    weights_->read(weights_->rows(first_weight_row_ + first_run, runs), DType::f32, values.data());
    for (std::int64_t run = 0; run < runs; ++run) {
      const std::int64_t start = ((first_run + run) * run_) - frames_before_;
      const std::int64_t from = std::max(start, first);
      window.weigh(from, std::min(start + run_, first + count) - from,
                   std::span(values).subspan(run * cells, cells));
    }
  }

 private:
  std::optional<Dataset> weights_;  // Unless they are all 1.
  std::int64_t run_ = 1;
  std::int64_t frames_before_ = 0;  // Of the same sequence, in earlier sections.
  std::int64_t first_weight_row_ = 0;
};

}  // namespace

bool is_stream_file(const Group& file) {
  return file.has_attribute("format") && file.has_attribute("fringe_version") &&
         file.attribute("format").words() == std::vector<std::string>{stream_format};
}

Recordings open_stream_file(const Group& file, const std::vector<std::string>& axes) {
  if (const auto version = file.attribute("format_version").integer();
      version > stream_format_version) {
    throw Error(file.label(), " has format version ", version, ", and this Fringe reads up to ",
                stream_format_version, "; update Fringe");
  }
  const std::vector<std::string> stored_names = stored_axes(file.dataset("data"));
  ArrayOptions options{axes.empty() ? stored_names : axes};
  require_sound(!stored_names.empty(), file.object("data"));
  if (file.object("data").attribute("element_type").text() == "ci4") options.dtype = DType::ci4;
  if (std::ranges::count(options.axes.begin() + 1, options.axes.end(), "time") > 0) {
    throw ConfigError("frames count along the first axis of ", file.label(),
                      ", so no other can be 'time'");
  }

  Recordings recordings;
  std::optional<Spec> labelled;
  for (std::int64_t index = 0; index == 0 || file.has(concat("sequences/", index)); ++index) {
    auto recording = std::make_unique<Section>(file, "data", options);
    if (!labelled) labelled = read_labels(file, recording->spec);
    recording->spec = *labelled;
    const Group section = file.group(concat("sequences/", index));
    const std::string next = concat("sequences/", index + 1);
    recording->describe(section,
                        file.has(next)
                            ? std::optional(file.object(next).attribute("first_frame").integer())
                            : std::nullopt);
    if (file.has("weights"))
      recording->add_weights(file.dataset("weights"), section, stored_names, options.axes);
    recordings.push_back(std::move(recording));
  }
  if (file.attribute("complete").integer() == 0) {
    recordings[0]->warnings.insert(file.label() + " comes from a run that was cut short");
  }
  return recordings;
}

}  // namespace fringe::hdf5
