// The block `align_channels`: incoherent dedispersion at one dispersion measure.
#include <cmath>

#include "blocks/kit/index_tables.h"
#include "blocks/pulses/dispersion.h"
#include "blocks/pulses/pulse_kernels.h"
#include "core/block/hints.h"
#include "fringe/block.h"

namespace fringe::pulses {
namespace {

class AlignChannels : public Block {
  Param<double> dm_{this, "dm", "The dispersion measure, in pc/cm^3"};
  Input<> in_{this, "in", "Powers or voltages, with a 'channel' axis in any order of frequency"};
  Output<> out_{this, "out", "The same, timed as at the highest channel"};

  Buffer<std::int32_t> shifts_;
  Buffer<ShiftWeights::Source> sources_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    const Spec& input = in_.spec();
    require_addressable(input);
    const double sweep = std::round(*dm_ * sweep_frames_per_dm(input));
    dm_.require(*dm_ >= 0, "must not be negative");
    dm_.require(sweep <= most_delay, "is a sweep of ", sweep,
                " frames, but may be 2^20 at most; 'reduce' makes frames longer");
    Spec& spec = out_.spec() = input;
    const std::string earlier = attribute(input, stated::dm);
    const bool was_aligned =
        input.attributes.contains(stated::dm_reference_hz) || attribute(input, "data_type") == "6";
    spec.attributes[stated::dm] =
        concat(*dm_ + (was_aligned && !earlier.empty() ? parse<double>(earlier) : 0));
    spec.attributes[stated::dm_reference_hz] = concat(std::ranges::max(input.band->frequencies_hz));
    std::optional<Validity> validity;
    if (input.validity) {
      validity = {input.axis_names()};
      std::erase_if(validity->axes, [&](const std::string& axis) {
        return axis != "channel" && std::ranges::count(input.validity->axes, axis) == 0;
      });
    }
    out_.own_validity(validity);
    detail::declare_zeros(out_);
    set_overlap(static_cast<std::int64_t>(sweep));
    set_scratch(12 * input.elements());
  }

  void prepare() override { update(); }
  void begin_sequence() override { update(); }
  void update() override {
    const Spec& input = in_.spec();
    const std::vector<double>& hz = input.band->frequencies_hz;
    const double highest_hz = std::ranges::max(hz);
    const std::int64_t stride = input.stride("channel");
    std::vector<std::int32_t> shifts(input.elements());
    for (std::int64_t element = 0; element < std::ssize(shifts); ++element) {
      const double delay_s =
          dispersion_delay_s(1, hz[element / stride % std::ssize(hz)], highest_hz);
      shifts[element] = std::lround(*dm_ * (even_rate_hz(input) * delay_s));
    }
    refill(shifts_, executor(), shifts);
    if (!input.validity) return;
    const CellMap cells = CellMap::of(input);
    std::vector<ShiftWeights::Source> sources;
    for (const std::int32_t element : first_elements(out_.spec()))
      sources.push_back({static_cast<std::int32_t>(cells.cell(element)), shifts[element]});
    refill(sources_, executor(), sources);
  }

  void process(Step& step) override {
    const std::int64_t frames = step.frames(out_);
    for_each(
        executor(), {frames, 1, shifts_.size()},
        ShiftChannels{step.read_bytes(in_).data(), step.write_bytes(out_).data(), shifts_.data(),
                      shifts_.size(), static_cast<int>(size_of(in_.spec().dtype))});
    if (const Weights weights = step.weights(in_); !weights.complete()) {
      for_each(
          executor(), {frames, 1, sources_.size()},
          ShiftWeights{weights, step.write_weights(out_).data(), sources_.data(), sources_.size()});
    }
  }
};

}  // namespace

FRINGE_BLOCK(AlignChannels, "align_channels", "Shifts each channel by its dispersion delay");

}  // namespace fringe::pulses
