#include "blocks/sinks/visibility_sink.h"

#include <algorithm>
#include <atomic>

#include "blocks/kit/stored_stream.h"
#include "core/stream/observation.h"
#include "fringe/labels.h"
#include "io/uvh5/setup.h"

namespace fringe {

double VisibilitySink::plan_format() {
  const Spec& spec = in_.spec();
  VisibilityLayout::of(spec);
  const double integration_s = 1 / require_date(spec).rate.value();
  if (integration_s < julian_date_resolution_s && spec.frames != 1) {
    throw ConfigError("integrations of ", si(integration_s, "s"), " are too short for ", format_,
                      ", which keeps time to 41 us; integrate for longer, or use write_hdf5");
  }
  // An abort loses what waits for a gulp to fill, so take at most a second at a time.
  const std::int64_t in_a_second = spec.clock->rate.nearest();
  prefer_gulp(std::max<std::int64_t>(1, std::min(in_a_second, (1 << 20) / spec.bytes())));
  const std::int64_t frame_bytes = plan_rows(spec);
  if (const std::string by = attribute(spec, label::phased_by); !by.empty()) {
    warn("the data is phased by ", by, ", which ", format_,
         " cannot state. Unless that only corrects the instrument, the file's phase centre and uvw "
         "are not the data's; to track a source, give the delays a 'phase_center'");
  }
  if (const std::string units = attribute(spec, label::units);
      !units.empty() && !uvh5::knows_units(units)) {
    warn(format_, " has no units '", units, "', so the file says 'uncalib'");
  }
  warn_of_repeats(spec);
  return static_cast<double>(frame_bytes);
}

void VisibilitySink::require_phase_center() const {
  if (in_.spec().phase_center) return;
  throw ConfigError("the data is not phased, and ", format_,
                    " needs a phase centre; put `- {block: rephase}` before this block for the "
                    "zenith at the start, or give that a 'phase_center'");
}

bool VisibilitySink::has_ascii_names() const {
  const Spec& spec = in_.spec();
  std::string names = spec.telescope->name + spec.phase_center.value_or(SkyPosition{}).name;
  for (const Antenna& antenna : spec.telescope->antennas) names += antenna.name;
  return as_ascii(names) == names;
}

void VisibilitySink::warn_of_repeats(const Spec& spec) const {
  const std::vector<Antenna>& antennas = spec.telescope->antennas;
  std::vector<std::pair<int, int>> pairs;
  pairs.reserve(spec.baselines.size());
  for (const auto [a, b] : spec.baselines) {
    pairs.emplace_back(antennas[a].number, antennas[b].number);
  }
  const auto check = [&](auto list, const char* what) {
    std::ranges::sort(list);
    if (std::ranges::adjacent_find(list) == list.end()) return;
    warn("the input has a ", what, " twice, which readers of ", format_,
         " refuse or confuse; 'select' each once, or use write_hdf5");
  };
  check(std::move(pairs), "pair of antennas");
  check(spec.products, "product");
}

void VisibilitySink::open_file(const File& file) {
  gatherer_.emplace(in_.spec());
  writer_ = make_writer(file, in_.spec());
}

bool VisibilitySink::follow(bool /*new_sequence*/) {
  gatherer_.emplace(in_.spec());
  return may_join(in_.spec()) && writer_->fits_header(in_.spec());
}

std::int64_t VisibilitySink::can_take(std::int64_t first_frame, std::int64_t count) const {
  if (writer_->resumes_last(in_.spec(), first_frame)) return 1;
  return writer_->new_times(in_.spec(), first_frame, count);
}

void VisibilitySink::resume(const cf32* frame, const Weights& weights) {
  const std::int64_t baselines = ssize(in_.spec().baselines);
  const std::int64_t most = ceil_div(baselines << 17, in_.spec().elements());
  for (std::int64_t row = 0; row < baselines; row += most) {
    writer_->add_to_last(
        gatherer_->gather(frame, weights, row, std::min(most, baselines - row), scratch_[0]));
  }
  writer_->commit();
  resumed_.add();
  warn("an integration came in parts, as after an outage; they are averaged by their weights");
}

void VisibilitySink::write(Step& step, std::int64_t first, std::int64_t count) {
  const cf32* frames = step.read(in_).data() + (first * in_.spec().elements());
  const Weights weights = weights_from(step.weights(in_), first);
  if (writer_->resumes_last(in_.spec(), step.first_frame(in_) + first)) {
    resume(frames, weights);
  } else {
    append(frames, weights, step.first_frame(in_) + first, count);
  }
  for (RowGatherer::Scratch& scratch : scratch_) {
    non_finite_.add(std::exchange(scratch.non_finite, 0));
  }
  if (non_finite_.value() > 0) warn("some visibilities are NaN or infinite; they are flagged");
}

void VisibilitySink::append(const cf32* frames, const Weights& weights, std::int64_t first_frame,
                            std::int64_t count) {
  const std::vector<Rows> pieces = writer_->extend(count);
  std::atomic<std::size_t> next = 0;
  const auto workers = std::min(ssize(pieces), std::ssize(scratch_));
  const bool times_first = writer_->rows_hold_times();
  if (times_first) writer_->describe(in_.spec(), first_frame);
  executor().parallel_for(workers, [&](std::int64_t worker, int /*thread*/) {
    if (worker == 0 && !times_first) writer_->describe(in_.spec(), first_frame);
    for (std::size_t n = next++; n < pieces.size(); n = next++) {
      writer_->write(gatherer_->gather(frames, weights, pieces[n].first, pieces[n].count,
                                       scratch_.at(worker)));
    }
  });
  writer_->commit();
}

}  // namespace fringe
