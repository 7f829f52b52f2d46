// Averages a stream down to one or two axes while it flows, and draws that at the end.
#include <algorithm>
#include <cmath>

#include "blocks/sinks/antenna_plots.h"
#include "blocks/sinks/averager.h"
#include "core/stream/gain_table.h"
#include "core/stream/observation.h"
#include "fringe/block.h"
#include "fringe/labels.h"
#include "io/partial_file.h"
#include "io/plain_file.h"
#include "io/png/plot.h"

namespace fringe {
namespace {

enum class Kind : std::uint8_t { automatic, image, spectrum, waterfall, series, delay, gains };

constexpr std::int64_t waterfall_rows = 1024;

// The sky is seen from below, so east is to the left.
void mirror(png::Plot& plot) {
  std::ranges::reverse(plot.x.coordinates);
  const std::int64_t width = ssize(plot.x.coordinates);
  for (auto row = plot.values.begin(); row != plot.values.end(); row += width)
    std::reverse(row, row + width);
}

class WritePng : public Block {
  detail::ClaimedOutput path_{this, "The PNG file"};
  Choice plot_{
      this,
      "plot",
      "The latest frame's last two axes, the mean over time, a row for each time, the mean "
      "of each frame, each antenna's delay spectrum, or the latest gains",
      {"auto", "image", "spectrum", "waterfall", "series", "delay", "gains"}};
  Param<Value> select_{this, "select",
                       "An index for some axes, as {baseline: 3}; the rest are averaged", Value{}};
  Choice scale_{this, "scale", "Plots the values, or 10 log10 of them", {"linear", "db"}};
  Param<std::optional<std::vector<double>>> range_{this, "range",
                                                   "[lowest, highest] to show; by default all"};
  Param<std::optional<std::string>> title_{this, "title", "By default the telescope and the time"};
  Param<std::optional<Seconds>> refresh_{
      this, "refresh", "Redraws the file this often during the run, not only at its end"};
  Input<> in_{this, "in", "Images, spectra, visibilities or any other stream"};

  std::optional<PartialFile> names_;
  Kind kind_ = Kind::automatic;
  std::vector<std::string> kept_;
  SelectedPlaces selected_;
  // One of these three holds what is drawn.
  std::optional<Averager> averager_;
  std::optional<DelayPlot> delays_;
  std::vector<cf64> gains_;
  Spec shown_;                 // The sequence that the averager holds.
  std::optional<Time> since_;  // When its first frame began.
  double last_s_ = 0;          // Where the last frame lies on the time axis.
  double shift_s_ = 0;         // Added to times since they went back.
  std::int64_t frames_ = 0;    // That the averager holds.
  std::chrono::steady_clock::time_point drawn_;

  void plan() override {
    in_.require_types({DType::f32, DType::cf32, DType::f64, DType::cf64});
    const Spec& spec = in_.spec();
    range_.require(!*range_ || ((*range_)->size() == 2 && (*range_)->front() < (*range_)->back()),
                   "must be [lowest, highest]");
    selected_.clear();
    for (const std::string& name : select_->keys()) {
      const auto index = selected_[name] = parse<std::int64_t>(select_->at(name));
      if (name == "antenna" && *plot_ == "delay") continue;
      const std::int64_t size = spec.axis(name).size;
      select_.require(index >= 0 && index < size, "asks for ", name, " ", index, ", but there are ",
                      size);
    }
    if (spec.find("product") != nullptr) selected_.emplace("product", 0);
    choose_axes(spec);
    if (kind_ == Kind::delay) static_cast<void>(DelayPlot(spec, selected_));
    if (shows_latest() && *refresh_) prefer_gulp(1);
  }

  [[nodiscard]] bool shows_latest() const { return kind_ == Kind::image || kind_ == Kind::gains; }

  void choose_axes(const Spec& spec) {
    kept_ = spec.axis_names();
    std::erase_if(kept_, [&](const std::string& name) { return selected_.contains(name); });
    const auto has = [&](const char* name) { return std::ranges::count(kept_, name) > 0; };
    kind_ = plot_.as<Kind>();
    const bool may_be_gains =
        is_complex(spec.dtype) && spec.find("antenna") != nullptr &&
        spec.elements() == spec.size("channel") * spec.size("antenna") * spec.size("pol");
    if (kind_ == Kind::automatic && may_be_gains && spec.attributes.contains(solved::feeds))
      kind_ = Kind::gains;
    plot_.require(
        kind_ != Kind::gains || may_be_gains,
        "needs complex [time, channel, antenna, pol], as 'solve' gives, but the input is ",
        spec.shape_text());
    if (kind_ == Kind::gains || kind_ == Kind::delay) return kept_.clear();
    const auto single = [&](const std::string& name) { return spec.size(name) == 1; };
    if (kind_ == Kind::automatic && std::ranges::all_of(kept_, single)) kind_ = Kind::series;
    if (kind_ == Kind::series) return kept_.clear();
    if (kind_ == Kind::automatic && has("phase")) kind_ = Kind::spectrum;
    const bool sky = has("l") && has("m");
    if (kind_ == Kind::automatic && (sky || (kept_.size() >= 2 && !has("channel"))))
      kind_ = Kind::image;
    const std::int64_t needed = kind_ == Kind::image ? 2 : 1;
    plot_.require(ssize(kept_) >= needed, "needs ", needed == 1 ? "an axis" : "two axes",
                  " besides time and those selected, but the input is ", spec.shape_text());
    if (kind_ == Kind::image && sky) kept_ = {"m", "l"};
    if (kind_ != Kind::image && has("channel")) kept_ = {"channel"};
    if (!selected_.contains("phase") && spec.find("phase") != nullptr) {
      if (kind_ == Kind::image && has("channel")) kept_ = {"channel", "phase"};
      if (kind_ != Kind::image) kept_ = {"phase"};
    }
    kept_.erase(kept_.begin(), kept_.end() - needed);
  }

  void start() override { names_.emplace(path_); }

  void begin_sequence() override {
    const Spec& spec = in_.spec();
    const auto changed = std::ranges::find_if(spec.axes, [&](const Axis& axis) {
      return (averager_ || delays_) && kind_ != Kind::series &&
             axis_difference(shown_, spec, axis.name);
    });
    if (changed != spec.axes.end() && kind_ != Kind::image) {
      warn(
          changed->name == "channel" ? "the frequencies" : concat("the '", changed->name, "' axis"),
          " changed, so the plot starts again");
    }
    if (kind_ == Kind::gains || ((averager_ || delays_) && changed == spec.axes.end())) return;
    if (kind_ == Kind::delay) {
      delays_.emplace(spec, selected_);
    } else {
      averager_.emplace(spec, kept_, selected_, kind_ == Kind::spectrum ? 1 : waterfall_rows);
    }
    frames_ = 0;
    shown_ = spec;
  }

  void update() override { begin_sequence(); }

  void process(Step& step) override {
    const Spec& spec = in_.spec();
    const std::int64_t frames = step.frames(in_);
    const std::int64_t first = shows_latest() ? frames - 1 : 0;
    if (shows_latest()) {
      if (averager_) averager_->clear();
      frames_ = 0;
      shown_ = spec;
    }
    for (std::int64_t frame = first; frame < frames; ++frame, ++frames_) {
      auto when = static_cast<double>(frames_);
      if (spec.clock) {
        const Time time = spec.clock->time_of(step.first_frame(in_) + frame);
        if (frames_ == 0) since_ = time;
        if (frames_ == 0) last_s_ = shift_s_ = 0;
        when = time.seconds_since(*since_) + shift_s_;
        if (when < last_s_) {
          warn("the time went back, so the plot goes on from where it was");
          shift_s_ += last_s_ - when + (1 / spec.clock->rate.value());
          when = time.seconds_since(*since_) + shift_s_;
        }
        last_s_ = when;
      }
      const std::byte* span = step.read_bytes(in_).data();
      if (averager_) averager_->add(span, step.weights(in_), frame, when);
      if (delays_) delays_->add(span, step.weights(in_), frame);
      if (kind_ == Kind::gains) gains_ = valid_elements(spec, span, step.weights(in_), frame);
    }
    const auto now = std::chrono::steady_clock::now();
    if (*refresh_ && now - drawn_ >= std::chrono::duration<double>((*refresh_)->s)) {
      save(true);
      names_->begin_again();
      drawn_ = now;
    }
  }

  void close() override {
    if (frames_ > 0) save(completed() || *refresh_);
    if (frames_ == 0 && completed()) warn("no frame arrived, so no file was written");
    names_.reset();
  }

  [[nodiscard]] std::string default_title() const {
    std::vector<std::string> parts;
    if (shown_.telescope) parts.push_back(shown_.telescope->name);
    if (has_date(shown_)) parts.push_back(since_->iso(0));
    return join(parts);
  }

  [[nodiscard]] std::string value_label() const {
    std::string label = !is_complex(shown_.dtype)            ? "value"
                        : shown_.find("baseline") != nullptr ? "amplitude"
                                                             : "power";
    const std::int64_t product = selected_.contains("product") ? selected_.at("product") : 0;
    if (product < ssize(shown_.products)) {
      const std::string& name = shown_.products[product];
      label = name.size() == 1 ? "Stokes " + name : concat(name, " ", label);
    }
    if (*scale_ == "db") return label + " (dB)";
    const std::string units = attribute(shown_, label::units);
    const bool squared = is_complex(shown_.dtype) && shown_.find("baseline") == nullptr;
    return units.empty() || units == "uncalib" || squared ? label : concat(label, " (", units, ")");
  }

  [[nodiscard]] png::Plot plot_of_means() const {
    const png::PlotAxis time{shown_.clock ? "time (s)" : shown_.frame_axis, averager_->times()};
    png::Plot plot{.x = kind_ == Kind::series ? time : plot_axis(shown_, kept_.back()),
                   .square_cells = kind_ == Kind::image,
                   .values = averager_->means()};
    if (kind_ == Kind::image) {
      plot.y = plot_axis(shown_, kept_.front());
    } else if (kind_ == Kind::waterfall || (kind_ == Kind::automatic && frames_ > 1)) {
      plot.y = time;
    }
    if (!kept_.empty() && kept_.back() == "l") mirror(plot);
    return plot;
  }

  [[nodiscard]] std::vector<png::Plot> plots() const {
    if (kind_ == Kind::gains) return gain_plots(shown_, selected_, gains_);
    png::Plot plot = delays_ ? delays_->plot() : plot_of_means();
    plot.value_label = value_label();
    return {std::move(plot)};
  }

  void save(bool complete) {
    std::vector<png::Canvas> panels;
    for (png::Plot& plot : plots()) {
      plot.title = title_->value_or(default_title());
      const bool is_phase = plot.range.has_value();
      if (*scale_ == "db" && !is_phase) {
        for (float& value : plot.values) value = 10 * std::log10(value);
        plot.value_label += kind_ == Kind::gains ? " (dB)" : "";
      }
      if (*range_ && !is_phase) plot.range = {(*range_)->front(), (*range_)->back()};
      panels.push_back(png::draw(plot));
    }
    const std::string picture = png::Canvas::tiled(panels, 2).encoded();
    PlainFile file(names_->working_path(), path_.writer);
    file.write(std::as_bytes(std::span(picture)));
    file.close();
    names_->finish(complete);
  }
};

}  // namespace

FRINGE_BLOCK(WritePng, "write_png",
             "Draws an image, a spectrum, a waterfall, a time series, delay spectra or gains");

}  // namespace fringe
