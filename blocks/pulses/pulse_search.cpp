#include "blocks/pulses/pulse_search.h"

#include "blocks/kit/gpu/teams.h"

namespace fringe::pulses {

std::int64_t PulseSearch::bytes(Device device, const SearchShape& shape) {
  const std::int64_t rows = shape.streams * std::ssize(shape.positions);
  return OctaveSearch::bytes(device, shape) + Opening::bytes(device, shape) +
         (rows * shape.rounds() * (sizeof(Measure) + sizeof(Levelling)));
}

PulseSearch::PulseSearch(Executor& executor, SearchShape shape)
    : executor_(executor),
      shape_(std::move(shape)),
      search_(executor, shape_),
      opening_(executor, shape_) {
  const std::int64_t rows = shape_.streams * std::ssize(shape_.positions);
  measures_ = {executor, (shape_.rounds() + 1) * rows};
  levellings_ = {executor, shape_.rounds() * rows};
  levels_ = {executor, rows};
  jumps_ = {executor, shape_.rounds() * shape_.streams};
  bands_ = {executor, shape_.rounds() * shape_.streams};
  histories_ = {executor, shape_.streams};
  band_means_ = {executor, 2 * shape_.streams * (shape_.memory() + shape_.rounds())};
  band_correlations_ = {executor, band_means_.size()};
  summaries_ = {executor, shape_.streams * shape_.rounds()};
}

Findings PulseSearch::make_findings() const {
  const Space space = executor_.device().is_gpu() ? Space::pinned : Space::host;
  return {
      {space, search_.peaks().size()}, {space, summaries_.size()}, opening_.make_arrivals(space)};
}

void PulseSearch::restart() {
  if (std::exchange(frames_, 0) == 0) return;
  search_.restart();
  executor_.zero(levels_.data(), levels_.bytes());
  executor_.zero(measures_.data(), measures_.bytes());
  executor_.zero(histories_.data(), histories_.bytes());
}

void PulseSearch::run(const Powers& powers, float threshold, Findings& found) {
  rounds_ = ceil_div(powers.frames, round_frames);
  level(powers, rounds_);
  opening_.keep(powers, search_.rows(), frames_);
  search_.run(rounds_, summaries_.data(), threshold);
  executor_.copy(found.peaks.data(), search_.peaks().data(), found.peaks.bytes());
  executor_.copy(found.summaries.data(), summaries_.data(), found.summaries.bytes());
  for (int round = 0; round < rounds_; ++round) {
    const std::int64_t end = frames_ + std::min(powers.frames, (round + 1) * round_frames);
    if (opening_.looks_after(end)) look(round, end, threshold, found);
  }
  frames_ += powers.frames;
}

void PulseSearch::look_back(float threshold, Findings& found) {
  look(rounds_ - 1, frames_, threshold, found);
}

void PulseSearch::look(int round, std::int64_t frames, float threshold, Findings& found) {
  opening_.look(frames, levellings_.data() + (round * levels_.size()), summaries_.data() + round,
                threshold, found.looks);
}

void PulseSearch::level(const Powers& powers, int rounds) {
  const int streams = shape_.streams;
  const int channels = shape_.positions.size();
  const std::int64_t bands = std::int64_t{rounds} * streams;
  Measure* measures = measures_.data() + powers.lane_count;
  for_each(executor_, {rounds, 1, powers.lane_count}, MeasureRounds{powers, measures});
  for_teams(executor_, bands, MeasureJumps{measures, jumps_.data(), streams, channels});
  for_each(executor_, {1, streams, channels},
           FollowChannels{measures, jumps_.data(), levellings_.data(), levels_.data(), streams,
                          channels, rounds, shape_.memory()});
  const Bands all{bands_.data(),
                  summaries_.data(),
                  band_means_.data(),
                  band_correlations_.data(),
                  streams,
                  channels,
                  static_cast<int>(shape_.rounds()),
                  shape_.memory()};
  for_teams(executor_, bands, SumBand{all, measures, levellings_.data()});
  for_each(executor_, {1, 1, streams},
           KeepHistory{all, histories_.data(), rounds,
                       ((shape_.max_delay + shape_.max_width) / round_frames) + 2});
  for_teams(executor_, bands, ApplyBaseline{all, levellings_.data()});
  for_each(executor_,
           {rounds * ceil_div(powers.lane_count, LevelSamples::group),
            round_frames / LevelSamples::piece, LevelSamples::group},
           LevelSamples{powers, levellings_.data(), search_.rows()});
}

}  // namespace fringe::pulses
