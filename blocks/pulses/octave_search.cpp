#include "blocks/pulses/octave_search.h"

#include <array>
#include <cmath>

#include "blocks/kit/gpu/teams.h"
#include "blocks/kit/simd.h"

namespace fringe::pulses {
namespace {

// The tree loses up to a quarter of a pulse of one sample, so a boxcar that much below the
// threshold is measured again. But below 5 sigma, noise would make that most of the work.
float least_snr_for(float threshold) {
  return std::clamp(5.0F, 0.75F * threshold, 0.9F * threshold);
}

SweepShape tree_shape(const SearchShape& shape, int octave) {
  const std::int64_t times = ceil_div(shape.rounds() * round_frames, 1 << octave);
  const std::int64_t history = ceil_div(shape.max_delay, 1 << octave) + RefinePeaks::margin;
  return {.positions = shape.positions,
          .max_delay = shape.delays_in(octave),
          .timed_at_lowest = true,
          // Beyond 1024 channels the tree has a further level, whose errors would add up.
          .phases = shape.positions.size() > 1024 ? 2 : 1,
          .streams = shape.streams,
          .times = times,
          .overlap = Boxcars::overlap,
          .pitch = round_up(history + times, 32)};
}

// The first octave has the most.
std::int64_t cell_count(const SearchShape& shape) {
  return shape.streams * shape.rounds() * (round_frames / Cells::samples) *
         Cells::zones_for(shape.delays_in(0));
}

// Tries the boxcars that end at each of a piece of times, which follow `Boxcars::overlap` others.
FRINGE_VECTORISED void search_piece(const Boxcars& boxcars, int stream, int trial, int time,
                                    int count, const float* sums) {
  std::array<float, Level::piece> boxcar{};
  std::array<float, Level::piece> best{};
  for (int width = 1; width <= Boxcars::most_width; ++width) {
    const float scale = Boxcars::inverse_root(width);
    for (int i = 0; i < Level::piece; ++i) {
      boxcar[i] += sums[i + 1 - width];
      best[i] = best[i] > boxcar[i] * scale ? best[i] : boxcar[i] * scale;
    }
  }
  float floor = boxcars.floor_at(stream, time + count - 1);
  for (int i = 0; i < count; i += std::max(1, round_frames >> boxcars.cells.octave))
    floor = std::min(floor, boxcars.floor_at(stream, time + i));
  int above = 0;
  for (const float snr : best) above += snr * boxcars.scale > floor ? 1 : 0;
  for (int i = 0; i < count && above > 0; ++i) {
    if (best[i] * boxcars.scale > floor) boxcars.offer(stream, trial, time + i, sums + i);
  }
}

}  // namespace

int SearchShape::octaves() const {
  int last = 0;
  while ((Boxcars::most_width << last) < max_width || ceil_div(max_delay, 1 << last) > most_trials)
    ++last;
  return last + 1;
}

int SearchShape::delays_in(int octave) const {
  return std::min<std::int64_t>(ceil_div(max_delay, 1 << octave), most_trials);
}

std::int64_t OctaveSearch::bytes(Device device, const SearchShape& shape) {
  const std::int64_t rows = shape.streams * (std::ssize(shape.positions) + 1);
  std::int64_t floats = SweepTree::estimate_floats(device, tree_shape(shape, 0));
  for (int octave = 0; octave < shape.octaves(); ++octave)
    floats += rows * tree_shape(shape, octave).pitch;
  return (floats * sizeof(float)) + (cell_count(shape) * sizeof(Detection)) +
         (shape.streams * shape.rounds() * shape.round_places() *
          (sizeof(Peak) + sizeof(Detection)));
}

OctaveSearch::OctaveSearch(Executor& executor, SearchShape shape)
    : executor_(executor), shape_(std::move(shape)) {
  const std::int64_t rows = shape_.streams * std::ssize(shape_.positions);
  std::int64_t workspace = 0;
  for (int octave = 0; octave < shape_.octaves(); ++octave) {
    const SweepShape tree = tree_shape(shape_, octave);
    octaves_.push_back({static_cast<int>(tree.pitch),
                        {executor, rows * tree.pitch},
                        {executor, shape_.streams * tree.pitch},
                        {executor, tree}});
    workspace = std::max(workspace, octaves_.back().tree.workspace_floats());
  }
  std::vector<SweepChannel> order;
  order.reserve(shape_.positions.size());
  for (const double position : shape_.positions) {
    order.push_back({static_cast<int>(order.size()),
                     static_cast<int>(std::lround(position * (1 << SweepChannel::position_bits)))});
  }
  std::ranges::stable_sort(order, {}, &SweepChannel::position);
  order_ = {executor, std::span<const SweepChannel>(order)};
  workspace_ = {executor, workspace};
  cells_ = {executor, cell_count(shape_)};
  summits_ = {executor, shape_.streams * shape_.rounds() * shape_.round_places()};
  peaks_ = {executor, summits_.size()};
}

void OctaveSearch::restart() {
  if (std::exchange(round_, 0) == 0) return;
  for (const Octave& octave : octaves_) {
    executor_.zero(octave.channels.data(), octave.channels.bytes());
    executor_.zero(octave.undispersed.data(), octave.undispersed.bytes());
  }
}

LevelledRows OctaveSearch::rows() {
  Octave& first = octaves_.front();
  return {first.channels.data(), first.pitch,
          static_cast<int>(round_ * round_frames % first.pitch)};
}

void OctaveSearch::run(int rounds, RoundSummary* summaries, float threshold, int levelled_over) {
  executor_.zero(summits_.data(), summits_.bytes());
  RefinePeaks refine{};
  for (int octave = 0; const Octave& each : octaves_) {
    refine.octaves[octave] = {each.channels.data(), each.undispersed.data(), each.pitch};
    search(octave++, rounds, summaries, least_snr_for(threshold));
  }
  const Octave& first = octaves_.front();
  for_each(executor_, {shape_.streams, rounds, RoundSummary::pieces},
           SumPieces{first.undispersed.data(), summaries, first.pitch, rows().origin,
                     static_cast<int>(shape_.rounds())});
  refine.summits = summits_.data();
  refine.peaks = peaks_.data();
  refine.order = order_.data();
  refine.channels = order_.size();
  refine.rounds = rounds;
  refine.most_rounds = shape_.rounds();
  refine.round_places = shape_.round_places();
  refine.first_round = round_;
  refine.max_delay = shape_.max_delay;
  refine.max_width = shape_.max_width;
  refine.least_snr = least_snr_for(threshold);
  refine.threshold = threshold;
  refine.levelled_over = levelled_over;
  for_teams(executor_, shape_.streams * rounds * refine.round_places, refine);
  round_ += rounds;
}

void OctaveSearch::search(int octave, int rounds, const RoundSummary* summaries, float least_snr) {
  const Octave& own = octaves_[octave];
  const std::int64_t first = (round_ * round_frames) >> octave;
  const std::int64_t times = (((round_ + rounds) * round_frames) >> octave) - first;
  if (times == 0) return;
  if (octave > 0) {
    const Octave& finer = octaves_[octave - 1];
    for_each(executor_, {1, shape_.streams * order_.size(), times},
             HalveRate{finer.channels.data(), own.channels.data(), finer.pitch,
                       static_cast<int>(2 * first % finer.pitch), own.pitch,
                       static_cast<int>(first % own.pitch)});
  }
  const Cells cells{cells_.data(), octave, Cells::zones_for(shape_.delays_in(octave))};
  executor_.zero(cells.held, shape_.streams * shape_.rounds() * cells.times() * cells.zones *
                                 sizeof(Detection));
  const auto finish = [&](const Level& top, std::int64_t stream, std::int64_t time) {
    search_level(top, {.cells = {&cells.at(stream * shape_.rounds(), 0, 0), octave, cells.zones},
                       .summaries = summaries + (stream * shape_.rounds()),
                       .undispersed = own.undispersed.data() + (stream * own.pitch),
                       .rounds = static_cast<int>(shape_.rounds()),
                       .pitch = own.pitch,
                       .first_round = round_,
                       .first_sample = first + time,
                       .first_new_trial = octave == 0 ? 0 : (shape_.most_trials / 2) + 1,
                       .widest = static_cast<int>(std::min<std::int64_t>(
                           ceil_div(shape_.max_width, 1 << octave), Boxcars::most_width)),
                       .scale = 1 / std::sqrt(static_cast<float>(order_.size())),
                       .least_snr = least_snr});
  };
  const std::int64_t origin = first + own.pitch - shape_.delays_in(octave) - Boxcars::overlap;
  own.tree.run(executor_, own.channels.data(), origin, times, workspace_.data(), std::cref(finish));
  for_each(executor_, {shape_.streams, std::int64_t{rounds} * cells.times(), cells.zones},
           PickSummits{cells, summits_.data(), static_cast<int>(shape_.rounds()),
                       static_cast<int>(shape_.round_places()),
                       (Boxcars::most_width << octave) < shape_.max_width});
}

void OctaveSearch::search_level(const Level& top, const Boxcars& boxcars) {
  if constexpr (with_cuda) {
    if (executor_.device().is_gpu()) return search_level_on_gpu(executor_.stream(), top, boxcars);
  }
  const int times = top.times - Boxcars::overlap;
  const std::int64_t share = ceil_div(1 << 15, top.times);
  const std::int64_t shares = ceil_div(top.count, share);
  executor_.parallel_for(top.streams * shares, [&](std::int64_t task, int /*thread*/) {
    const int stream = task / shares;
    const int first = task % shares * share;
    // All trials of a task take the room of its first, which so stays in the cache.
    float* row = top.to + (stream * top.to_stride) + top.rows[first].start;
    const float* sums = row + Boxcars::overlap;
    for (int trial = first; trial < std::min<std::int64_t>(top.count, first + share); ++trial) {
      sum_row(top, stream, trial, row);
      for (int time = 0; time < times && trial == 0; ++time)
        boxcars.keep_undispersed(stream, time, sums[time]);
      for (int time = 0; time < times; time += Level::piece)
        search_piece(boxcars, stream, trial, time, std::min(times - time, Level::piece),
                     sums + time);
    }
  });
}

}  // namespace fringe::pulses
