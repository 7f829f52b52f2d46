// The block `steer`: makes a value of each frame or record, and sends it to another block's
// parameter. The runtime does the rest (core/block/steerer.h).
#include <cmath>

#include "core/block/steerer.h"
#include "fringe/finding.h"

namespace fringe {
namespace {

class Steer : public Block, public detail::Steerer {
  Param<Value> set_{this, "set", "The live parameter to set, as BLOCK.PARAM"};
  Param<std::optional<Duration>> latency_{
      this, "latency",
      "How long after its data a value applies, exactly; by default as soon as it can"};
  Param<std::optional<std::string>> column_{
      this, "column", "Of records, the column to send; by default a label made of them all"};
  Param<std::string> unit_{this, "unit", "To put after a number, for a parameter that needs one",
                           ""};
  Input<> in_{this, "in", "Frames or records", {.records = true}};
  Counter sent_{this, "sent", "Values that were sent"};
  Counter skipped_{this, "skipped", "Frames that were missing, flagged or not finite"};
  Counter refused_{this, "refused", "Values that the target would not take"};

  std::shared_ptr<const Spec> spec_;
  std::optional<Finding> gathered_;  // The records of one time, while more may come.

  [[nodiscard]] Shares shares() const override { return Shares::any; }
  [[nodiscard]] const Value& target() const override { return *set_; }
  [[nodiscard]] bool has_latency() const override { return latency_->has_value(); }
  [[nodiscard]] Rational latency_s() const override {
    if (!*latency_) return 0;
    const auto [amount, in_samples] = **latency_;
    latency_.require(!in_samples || in_.spec().clock,
                     "must be a time, since the input has no frames of a fixed length");
    return in_samples ? amount / in_.spec().clock->rate : amount;
  }
  [[nodiscard]] bool is_whole() const { return sends_findings && !*column_; }

  void plan() override {
    constexpr std::int64_t most_numbers = 1 << 16;
    const Spec& input = in_.spec();
    column_.require(!*column_ || input.records, "is for records, and the input is ",
                    input.shape_text());
    if (*column_) static_cast<void>(input.records->column(**column_));
    set_.require(sends_findings || input.elements() <= most_numbers,
                 "takes a list of numbers, and a frame of ", input.shape_text(), " has too many");
    if (!input.records) prefer_gulp(1);
  }

  [[nodiscard]] Value example() const override {
    Finding finding{std::make_shared<const Spec>(in_.spec())};
    finding.bytes.resize(in_.spec().bytes(), in_.spec().records ? std::byte{0} : std::byte{0x3C});
    if (in_.spec().records && is_whole()) finding.frames = 0;
    return value_of(std::move(finding));
  }

  [[nodiscard]] std::string number_text(cf64 number) const {
    const std::string real = concat(number.real());
    return (is_complex(in_.spec().dtype)
                ? concat(real, number.imag() < 0 ? "" : "+", number.imag(), "j")
                : real) +
           unit_text();
  }
  [[nodiscard]] std::string unit_text() const { return unit_->empty() ? "" : " " + *unit_; }

  /// The elements from `first` on, with a list for each axis from `axis` on.
  [[nodiscard]] Value lists_of(const Finding& finding, std::size_t axis, std::int64_t first) const {
    const Spec& spec = *finding.spec;
    if (axis == spec.axes.size() || spec.elements() == 1) {
      return {number_text(load_element(spec.dtype, &finding.bytes[first * size_of(spec.dtype)])),
              set_->where()};
    }
    Value list(Value::Kind::list, set_->where());
    for (std::int64_t place = 0; place < spec.axes[axis].size; ++place) {
      list.push_back(
          lists_of(finding, axis + 1, first + (place * spec.stride(spec.axes[axis].name))));
    }
    return list;
  }

  [[nodiscard]] Value value_of(Finding finding) const {
    const std::optional<Records>& records = finding.spec->records;
    if (is_whole()) {
      const std::string text =
          concat("from ", name(), finding.start ? " at " + finding.start->iso(3) : "");
      return {text, set_->where(), std::make_shared<const Finding>(std::move(finding))};
    }
    if (!records) return lists_of(finding, 0, 0);
    if (*column_) return {finding.text(0, records->column(**column_)) + unit_text(), set_->where()};
    std::vector<std::string> parts;
    for (std::int64_t column = 0; column < std::ssize(records->columns); ++column) {
      const Records::Column& kind = records->columns[column];
      std::ostringstream rounded;
      rounded.precision(column == 0 ? 10 : 5);
      rounded << finding.number(0, column);
      parts.push_back(
          concat(kind.name, "=",
                 kind.words.empty() && !kind.is_integer ? rounded.str() : finding.text(0, column)));
    }
    return {join(parts, " "), set_->where()};
  }

  void begin_sequence() override { update(); }
  void update() override {
    reach(std::nullopt);
    spec_ = std::make_shared<const Spec>(in_.spec());
  }

  void process(Step& step) override {
    const std::int64_t bytes = spec_->bytes();
    for (std::int64_t frame = 0; frame < step.frames(in_); ++frame) {
      const std::span<const std::byte> data = step.read_bytes(in_).subspan(frame * bytes, bytes);
      Finding finding{.spec = spec_, .bytes = {data.begin(), data.end()}};
      spec_->records ? take_record(std::move(finding))
                     : take_frame(std::move(finding), step, frame);
    }
  }

  void take_frame(Finding finding, const Step& step, std::int64_t frame) {
    if (const std::optional<Clock>& clock = spec_->clock) {
      finding.start = clock->time_of(step.first_frame(in_) + frame);
      finding.end = finding.start->after(1, clock->rate);
    }
    const Weights weights = step.weights(in_);
    for (std::int64_t cell = 0; !weights.complete() && cell < weights.cells; ++cell)
      finding.weights.push_back(weights.at(frame, cell));
    // A type that takes findings gets the weights too, and makes of them what it can.
    bool counts =
        is_whole()
            ? finding.weights.empty() ||
                  std::ranges::any_of(finding.weights, [](float weight) { return weight != 0; })
            : std::ranges::all_of(finding.weights, [](float weight) { return weight > 0; });
    for (std::int64_t i = 0; !is_whole() && i < spec_->elements(); ++i) {
      counts = counts && std::isfinite(std::abs(load_element(
                             spec_->dtype, &finding.bytes[i * size_of(spec_->dtype)])));
    }
    counts ? pass_on(std::move(finding)) : skipped_.add();
  }

  void take_record(Finding record) {
    record.start = spec_->records->start.plus(record.number(0, 0));
    record.end = record.start->plus(spec_->records->duration_s);
    // Records of an instant, such as pulses, are not kept waiting for others.
    if (!is_whole() || spec_->records->duration_s == 0) return pass_on(std::move(record));
    if (gathered_ && gathered_->start == record.start) {
      gathered_->bytes.insert(gathered_->bytes.end(), record.bytes.begin(), record.bytes.end());
      ++gathered_->frames;
    } else {
      reach(std::nullopt);
      gathered_ = std::move(record);
    }
  }

  // A record's time has been rounded, so one that is hardly earlier is the same.
  void reach(std::optional<Time> time) override {
    if (gathered_ && (!time || time->seconds_since(*gathered_->start) > 1e-10))
      pass_on(*std::exchange(gathered_, std::nullopt));
  }

  void pass_on(Finding finding) {
    const std::optional<Time> end = finding.end;
    try {
      send(value_of(std::move(finding)), end);
      sent_.add();
    } catch (const ConfigError& error) {
      if (refused_.value() < 5)
        warn("a value was refused, and is counted as 'refused': ", error.what());
      refused_.add();
    }
  }
};

}  // namespace

FRINGE_BLOCK(Steer, "steer",
             "Sets a live parameter of any block, upstream too, from each frame or record");

}  // namespace fringe
