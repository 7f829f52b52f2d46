#include "blocks/flagging/sieve.h"

#include <bit>

namespace fringe::flagging {
namespace {

constexpr int smallest_box = 4;
/// Boxes of this many samples or more find what is faint.
constexpr int faint_box = 16;

}  // namespace

// The smallest boxes are the most.
std::int64_t Sieve::Size::boxes() const {
  const std::int64_t narrow = ceil_div(window, smallest_box / 2) * channels;
  const int frames = std::min(rows(), window + (2 * Eight::size));
  return std::max(narrow, frames * ceil_div(channels, smallest_box / 2)) * baselines;
}

std::int64_t Sieve::Size::lines() const {
  return std::max<std::int64_t>(window, ceil_div(channels, smallest_box / 2)) * baselines;
}

std::int64_t Sieve::Size::noises() const { return ceil_div(channels, noise_channels) * baselines; }

std::int64_t Sieve::Size::bytes() const {
  constexpr std::int64_t four = sizeof(Four);
  constexpr std::int64_t mean = sizeof(Four) + sizeof(float);
  return (rows() * columns() * (four + 1)) + ((columns() + noises() + lines()) * four) +
         ((boxes() + columns()) * mean);
}

Sieve::Sieve(Executor& executor, Size size)
    : executor_(executor),
      size_(size),
      values_(executor, size.rows() * size.columns()),
      levels_(executor, size.columns()),
      noises_(executor, size.noises()),
      means_(executor, size.boxes()),
      remembered_(executor, size.columns()),
      roughness_(executor, size.lines()),
      marks_(executor, values_.size()),
      counts_(executor, size.boxes()),
      remembered_counts_(executor, size.columns()),
      amplitudes_{values_.data(), marks_.data(), levels_.data(), noises_.data(),
                  size.rows(),    size.channels, size.baselines} {}

const Amplitudes& Sieve::next(int frames) {
  Amplitudes& kept = amplitudes_;
  kept.first_row = (kept.first_row + kept.frames) % kept.rows;
  kept.past = std::min(kept.past + kept.frames, kept.rows - size_.window);
  kept.frames = frames;
  return kept;
}

void Sieve::search(float threshold, const std::uint8_t* lowered) {
  const Amplitudes& of = amplitudes_;
  const Grid columns{1, of.channels, of.baselines};
  for_each(executor_, columns, FindLevels{of});
  for_each(executor_, {1, ceil_div(of.channels, noise_channels), of.baselines}, FindNoise{of});

  const auto judge = [&](const Boxes& boxes) {
    const int lines = boxes.is_broad() ? boxes.channels() : boxes.times();
    for_each(executor_, {1, lines, of.baselines}, FindRoughness{boxes, roughness_.data()});
    for_each(executor_, {boxes.times() - boxes.lead(), boxes.channels(), of.baselines},
             JudgeBoxes{boxes, roughness_.data(), lowered, threshold,
                        boxes.size < faint_box ? Mark::bright : Mark::faint});
  };
  const auto average_and_judge = [&](Boxes::Shape shape, int size) {
    const Boxes boxes{of, shape, size, means_.data(), counts_.data()};
    for_each(executor_, {boxes.times(), boxes.channels(), of.baselines}, AverageBoxes{boxes});
    judge(boxes);
  };
  // A box needs three neighbours.
  const bool has_channels = of.channels > 3;
  const int frames = of.past + of.frames;
  if (has_channels) judge({of, Boxes::Shape::sample, 1, of.values, nullptr});
  const int longest = has_channels ? std::min(size_.rows() - size_.window, (2 * frames) - 1) : 0;
  // Narrow boxes double in size, and broad ones grow fourfold until one holds the whole band.
  bool whole_band = frames <= 3;
  for (int size = smallest_box; size <= longest || !whole_band; size *= 2) {
    if (size <= longest) average_and_judge(Boxes::Shape::narrow, size);
    if (whole_band || (std::countr_zero<unsigned>(size) % 2 == 1 && size < of.channels)) continue;
    average_and_judge(Boxes::Shape::broad, std::min(size, of.channels));
    whole_band = size >= of.channels;
  }
  if (!has_channels) return;
  const Boxes memory{of, Boxes::Shape::narrow, 2 * size_.window, remembered_.data(),
                     remembered_counts_.data()};
  for_each(executor_, columns,
           Remember{memory, static_cast<float>(std::max(128, 2 * size_.rows()))});
  judge(memory);
}

}  // namespace fringe::flagging
