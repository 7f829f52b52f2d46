#include "blocks/pulses/opening.h"

#include <cmath>

namespace fringe::pulses {
namespace {

// The first search loses little of a pulse that is narrower than this.
constexpr int least_width = 2 * MeanOfPiece::frames;

// The number of looks grows with the width.
int widest_of(const SearchShape& whole) { return std::min(whole.max_width, 4096); }

// A longer sweep has few of its channels in the first frames.
int longest_of(const SearchShape& whole) { return std::min(whole.max_delay, 8 * widest_of(whole)); }

// By then a pulse that began within its own width of the start has passed.
std::int64_t rounds_of(const SearchShape& whole) {
  if (whole.max_width < least_width) return 0;
  return ceil_div(longest_of(whole) + std::max(2 * widest_of(whole), 4 * round_frames),
                  round_frames);
}

std::int64_t piece_count(const SearchShape& whole) {
  return rounds_of(whole) * round_frames / MeanOfPiece::frames;
}

SearchShape shape_of_pieces(const SearchShape& whole) {
  // The streams take turns, so that this search needs little memory.
  const std::int64_t turns = ceil_div(whole.streams * std::ssize(whole.positions), 1 << 14);
  return {.positions = whole.positions,
          .streams = ceil_div(whole.streams, turns),
          .max_delay = static_cast<int>(ceil_div(longest_of(whole), MeanOfPiece::frames)),
          .max_width = static_cast<int>(ceil_div(widest_of(whole), MeanOfPiece::frames)),
          .gulp = std::max<std::int64_t>(piece_count(whole), 1),
          .most_trials = whole.most_trials};
}

}  // namespace

std::int64_t Opening::bytes(Device device, const SearchShape& whole) {
  return OctaveSearch::bytes(device, shape_of_pieces(whole)) +
         (piece_count(whole) * whole.streams * std::ssize(whole.positions) * sizeof(MeanOfPiece));
}

// No record is due before the longest sweep has passed.
Opening::Opening(Executor& executor, const SearchShape& whole)
    : executor_(executor),
      whole_(whole),
      shape_(shape_of_pieces(whole)),
      first_look_(
          std::min<std::int64_t>(ceil_div(whole.max_delay, round_frames), rounds_of(whole))),
      last_look_(rounds_of(whole)),
      search_(executor, shape_),
      pieces_(executor, piece_count(whole) * whole.streams * std::ssize(whole.positions)),
      summaries_(executor, shape_.streams * shape_.rounds()) {}

std::int64_t Opening::looks_in_step() const {
  return std::min(last_look_ - first_look_ + 1, whole_.rounds());
}

Opening::Arrivals Opening::make_arrivals(Space space) const {
  const std::int64_t looks = looks_in_step();
  return {{space, looks * whole_.streams * stream_peaks()},
          {space, looks * whole_.streams * stream_sums()}};
}

std::int64_t Opening::place_of(std::int64_t frames, std::int64_t stream) const {
  const std::int64_t look = ceil_div(frames, round_frames) % looks_in_step();
  return (look * whole_.streams) + stream;
}

bool Opening::looks_after(std::int64_t frames) const {
  const std::int64_t rounds = ceil_div(frames, round_frames);
  return rounds >= first_look_ && rounds <= last_look_;
}

bool Opening::is_unseen_after(std::int64_t frames) const {
  return frames > 0 && ceil_div(frames, round_frames) < first_look_;
}

void Opening::keep(const Powers& powers, const LevelledRows& levelled, std::int64_t frame) {
  const std::int64_t first = frame / MeanOfPiece::frames;
  const std::int64_t count = std::min<std::int64_t>(ceil_div(powers.frames, MeanOfPiece::frames),
                                                    piece_count(whole_) - first);
  if (count <= 0) return;
  for_each(executor_, {count, 1, powers.lane_count},
           KeepPieces{powers, levelled, pieces_.data() + (first * powers.lane_count)});
}

void Opening::look(std::int64_t frames, const Levelling* levellings, const RoundSummary* summaries,
                   float threshold, Arrivals& arrivals) {
  const int channels = whole_.positions.size();
  const int count = ceil_div(frames, MeanOfPiece::frames);
  for (std::int64_t first = 0; first < whole_.streams; first += shape_.streams) {
    const std::int64_t streams = std::min(shape_.streams, whole_.streams - first);
    search_.restart();
    for_each(executor_, {1, streams, channels},
             LevelPieces{.pieces = pieces_.data() + (first * channels),
                         .count = count,
                         .rows = whole_.streams * channels,
                         .channels = channels,
                         .levellings = levellings + (first * channels),
                         .latest = summaries + (first * whole_.rounds()),
                         .latest_stride = static_cast<int>(whole_.rounds()),
                         .to = search_.rows(),
                         .summaries = summaries_.data(),
                         .rounds = static_cast<int>(shape_.rounds())});
    // A pulse that fills three quarters of the frames has half of the noise.
    search_.run(shape_.rounds(), summaries_.data(), threshold / 2, count);
    const std::int64_t place = place_of(frames, first);
    executor_.copy(arrivals.peaks.data() + (place * stream_peaks()), search_.peaks().data(),
                   streams * stream_peaks() * sizeof(Peak));
    executor_.copy(arrivals.sums.data() + (place * stream_sums()), search_.sums().data(),
                   streams * stream_sums() * sizeof(float));
  }
}

Look Opening::result(const Arrivals& arrivals, std::int64_t frames, int stream, double in_use,
                     double threshold) const {
  const std::int64_t place = place_of(frames, stream);
  Look look;
  const double noise = std::sqrt(std::ssize(whole_.positions) * in_use / frames);
  for (const float sum :
       arrivals.sums.span().subspan(place * stream_sums(), frames / MeanOfPiece::frames))
    look.baseline.pieces.push_back(sum == 0 ? NAN : sum / noise);
  look.baseline.end = std::ssize(look.baseline.pieces) * MeanOfPiece::frames;
  static_assert(BandSum::piece_frames == MeanOfPiece::frames);

  for (std::int64_t i = 0; i < stream_peaks(); ++i) {
    Peak peak = arrivals.peaks.data()[(place * stream_peaks()) + i];
    if (peak.snr == 0) continue;
    const std::int64_t round = i / shape_.round_places();
    peak.start += static_cast<float>(round * round_frames);
    for (float* time : {&peak.start, &peak.delay, &peak.width, &peak.resolution})
      *time *= MeanOfPiece::frames;
    // Its trials end on a whole piece, which may be beyond the longest sweep.
    const float beyond = std::max(peak.delay - static_cast<float>(whole_.max_delay), 0.0F);
    peak.delay -= beyond;
    peak.start += beyond / 2;
    // Later on, the first search has better levels: other pulses do not raise them.
    if (peak.width < least_width || peak.start < -MeanOfPiece::frames - (peak.width / 4) ||
        peak.start > round_frames + peak.width)
      continue;
    // The mean has taken all but this share of the sum, and of its variance.
    const double kept = 1 - (peak.share * peak.width / in_use);
    if (kept < 0.05 || peak.snr < threshold * std::sqrt(kept)) continue;
    const double taken = peak.snr * ((1 / kept) - 1);
    peak.snr += taken;
    peak.common_snr += taken;
    peak.slant_sigmas /= std::sqrt(kept);
    look.peaks.push_back(peak);
  }
  return look;
}

}  // namespace fringe::pulses
