#include "io/recording/playlist.h"

#include <cmath>
#include <mutex>
#include <numeric>

#include "core/stream/label_lists.h"
#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "io/recording/join.h"

namespace fringe {
namespace {

// `time` plus the interval from `from` to `to`, exactly.
Time moved(Time time, Time from, Time to) {
  constexpr std::int64_t atto = 1'000'000'000'000'000'000;
  time.seconds += to.seconds - from.seconds;
  return time.after(to.attoseconds - from.attoseconds, atto);
}

std::shared_ptr<const std::vector<Time>> moved(
    const std::shared_ptr<const std::vector<Time>>& times, Time from, Time to) {
  if (!times) return nullptr;
  auto later = std::make_shared<std::vector<Time>>(*times);
  for (Time& time : *later) time = moved(time, from, to);
  return later;
}

bool same_telescope(const Telescope& a, const Telescope& b) {
  const auto site = [](const Telescope& own) {
    return std::tie(own.name, own.latitude_rad, own.longitude_rad, own.height_m, own.feeds,
                    own.x_orientation);
  };
  const auto same_row = [](const Antenna& x, const Antenna& y) {
    return label::same_but_for_place(x, y) && x.enu_m == y.enu_m;
  };
  return site(a) == site(b) && std::ranges::equal(a.antennas, b.antennas, same_row);
}

// The first way in which one description cannot stand for the other, their times apart.
std::optional<std::string> setup_difference(const Spec& a, const Spec& b) {
  if (auto labels = label_difference(a, b)) return labels;
  // These drift from one file of a scan to the next.
  static const std::set<std::string> drifting{stated::ra_deg, stated::dec_deg, "az_start",
                                              "za_start", "rawdatafile"};
  for (const Spec* spec : {&a, &b}) {
    for (const auto& [key, text] : spec->attributes) {
      if (drifting.contains(key) || attribute(a, key) == attribute(b, key)) continue;
      return concat("their ", key, ": '", attribute(a, key), "' and '", attribute(b, key), "'");
    }
  }
  const auto width = [](const Spec& spec) { return spec.band ? spec.band->channel_width_hz : -1; };
  const auto rate = [](const Spec& spec) { return spec.clock ? spec.clock->rate : Rational(); };
  const auto same = [](const auto& x, const auto& y, const auto& equal) {
    return x == y || (x && y && equal(*x, *y));
  };
  if (width(a) != width(b)) return "their channel widths";
  if (rate(a) != rate(b)) return "their sample rates";
  if (!same(a.scale, b.scale, std::equal_to{})) return "their scales";
  if (!same(a.telescope, b.telescope, same_telescope)) return "their telescopes";
  if (a.baselines != b.baselines || a.products != b.products ||
      !std::ranges::equal(a.axes, b.axes, {}, &Axis::coordinates, &Axis::coordinates)) {
    return "the labels of their axes";
  }
  return std::nullopt;
}

bool is_uneven(const Spec& spec) { return spec.clock && spec.clock->times; }

// The frame that starts nearest to `time`; among uneven ones, the first that is not before it.
std::int64_t frame_from(const Clock& clock, std::int64_t frames, Time time) {
  if (time >= clock.time_of(frames)) return frames;
  if (time <= clock.start) return 0;
  if (!clock.times) return clock.frame_at(time);
  return std::ranges::lower_bound(*clock.times, time) - clock.times->begin();
}

}  // namespace

Playlist::Playlist(std::vector<std::string> paths, Opener open, const Options& options)
    : paths_(std::move(paths)),
      watches_(paths_.begin(), paths_.end()),
      open_(std::move(open)),
      passes_(options.passes) {
  list_sequences(options);
  if (options.start) skip_to(*options.start);
  const Spec& first = sequences_[0].spec;
  if (options.duration) frames_left_ = options.duration->frames(first);
  if (frames_left_ == 0) throw ConfigError("'duration' is shorter than one frame");
  if (first.frames == 0) passes_ = 1;
  seamless_ = passes_ != 1 && sequences_.size() == 1 && !is_uneven(first);
  align_weights();
  destination_.emplace(sequences_[0].spec, model_.lanes);
  begin_sequence();
}

void Playlist::list_sequences(const Options& options) {
  struct Entry {
    Clip clip;
    Contents contents;
    std::optional<Time> file_start;
  };
  std::vector<Entry> entries;
  for (std::size_t file = 0; file < paths_.size(); ++file) {
    Recordings recordings = open_(paths_[file]);
    for (std::size_t part = 0; part < recordings.size(); ++part) {
      Recording& found = *recordings[part];
      warnings_.merge(std::exchange(found.warnings, {}));
      if (entries.empty()) model_ = found;
      require_same_shape(model_, paths_[0], found, paths_[file]);
      take_validity(model_.spec, found.spec);
      model_.scratch_bytes = std::max(model_.scratch_bytes, found.scratch_bytes);
      entries.push_back({{file, part, 0, found.frames, 0, found.observation.start_time},
                         found,
                         recordings[0]->observation.start_time});
      entries.back().contents.spec.packing.levels = {};  // The model has them.
    }
    if (file == 0) open_files_[0] = std::move(recordings);
  }
  if (entries.empty()) throw ConfigError(options.why_nothing());
  if (options.sort_by_time && std::ranges::all_of(entries, [](const Entry& entry) {
        return entry.file_start.has_value();
      })) {
    std::ranges::stable_sort(entries, {}, &Entry::file_start);
  }
  const std::optional<Time> recorded_start = entries.at(0).file_start;
  for (Entry& entry : entries) {
    std::optional<Time>& start = entry.contents.observation.start_time;
    if (options.start_time && start && recorded_start) {
      start = moved(*start, *recorded_start, *options.start_time);
      entry.contents.times = moved(entry.contents.times, *recorded_start, *options.start_time);
    } else if (options.start_time) {
      start = sequences_.empty() ? options.start_time : std::nullopt;
    }
    // A file without a date of its own follows the one before.
    if (const Spec* last = sequences_.empty() ? nullptr : &sequences_.back().spec;
        !start && last != nullptr && has_date(*last)) {
      start = last->clock->time_of(*last->frames);
    }
    if (entry.clip.count > 0 || (sequences_.empty() && &entry == &entries.back())) {
      append(entry.clip, entry.contents);
    }
  }
}

void Playlist::append(Clip clip, const Contents& contents) {
  Spec spec = contents.described();
  spec.packing = model_.spec.packing;
  spec.validity = model_.spec.validity;
  Sequence* last = sequences_.empty() ? nullptr : &sequences_.back();
  bool follows = last != nullptr && !contents.starts_sequence && !is_uneven(spec) &&
                 !is_uneven(last->spec) && !setup_difference(last->spec, spec);
  if (last != nullptr && spec.clock && last->spec.clock) {
    const Clock end = last->spec.clock->advanced(*last->spec.frames);
    if (!has_date(spec)) spec.clock->start = end.start;
    const double gap_s = spec.clock->start.seconds_since(end.start);
    const double gap = gap_s * end.rate.value();
    const bool touches = std::abs(gap_s) <= contents.start_error_s || std::abs(gap) < 0.01;
    const bool repeats = !touches &&
                         -gap < static_cast<double>(std::min(contents.overlap + 1, clip.count)) &&
                         gap < 0 && std::abs(gap - std::round(gap)) < 0.01 &&
                         std::llround(-gap) % contents.grain() == 0;
    if (follows && repeats) {
      clip.first = std::llround(-gap);
      clip.count -= clip.first;
      if (contents.overlap_fills_gaps) clip.shared = clip.first;
    }
    if (follows && !touches && !repeats) {
      warnings_.insert(concat("the time jumps by ", si(gap_s, "s"), " in or before '",
                              paths_[clip.file], "', so a new sequence starts there"));
      follows = false;
    }
  }
  if (!follows) {
    sequences_.push_back({std::move(spec), {clip}});
    return;
  }
  if (clip.count > 0) last->clips.push_back(clip);
  *last->spec.frames += clip.count;
}

void Playlist::skip_to(const std::variant<Time, Duration>& start) {
  const Time* time = std::get_if<Time>(&start);
  std::int64_t skip = time != nullptr ? 0 : std::get<Duration>(start).frames(sequences_[0].spec);
  if (time != nullptr && *time < require_date(sequences_[0].spec).start) {
    warnings_.insert("'start' is before the data, which begins at " +
                     sequences_[0].spec.clock->start.iso());
  }
  auto sequence = sequences_.begin();
  for (;; ++sequence) {
    const Spec& spec = sequence->spec;
    if (time != nullptr) skip = frame_from(require_date(spec), *spec.frames, *time);
    if (skip < *spec.frames) break;
    skip -= *spec.frames;
    if (sequence + 1 != sequences_.end()) continue;
    throw ConfigError("'start' is past the end of the data",
                      has_date(spec) ? ", at " + spec.clock->time_of(*spec.frames).iso() : "");
  }
  sequences_.erase(sequences_.begin(), sequence);

  auto& [spec, clips] = sequences_[0];
  skip -= skip % model_.grain();
  *spec.frames -= skip;
  if (spec.clock) spec.clock = spec.clock->advanced(skip);
  auto clip = clips.begin();
  for (; skip >= clip->count; ++clip) skip -= clip->count;
  clip->first += skip;
  clip->count -= skip;
  clips.erase(clips.begin(), clip);
}

// Runs of weights count from the start of a sequence, so they shrink until the edges of every
// clip's own runs are among theirs. Below 32 frames that costs more than it saves.
void Playlist::align_weights() {
  if (!model_.spec.validity) return;
  const std::int64_t native = model_.spec.validity->run;
  std::int64_t run = native;
  for (const auto& [spec, clips] : sequences_) {
    std::int64_t position = 0;
    for (const Clip& clip : clips) {
      run = std::gcd(run, position - clip.first);
      position += clip.count;
    }
    if (seamless_) run = std::gcd(run, position);
  }
  while (native >= 1024 && (run < 32 || native % run != 0)) ++run;
  for (Sequence& sequence : sequences_) sequence.spec.validity->run = run;
}

void Playlist::begin_sequence() {
  spec_ = sequences_[sequence_].spec;
  played_ = clip_played_ = 0;
  clip_ = 0;
  if (std::int64_t total = 0; seamless_) {
    const bool finite = passes_ && !__builtin_mul_overflow(*passes_, *spec_.frames, &total);
    spec_.frames = finite ? std::optional(total) : std::nullopt;
  }
  if (frames_left_) {
    spec_.frames = std::min(spec_.frames.value_or(*frames_left_), *frames_left_);
    *frames_left_ -= *spec_.frames;
  }
}

bool Playlist::next_sequence() {
  if (seamless_ || frames_left_ == 0) return false;
  if (++sequence_ == sequences_.size()) {
    if (++pass_ == passes_) return false;
    sequence_ = 0;
    // Time goes on: the next pass starts where this one ends.
    const std::optional<Clock> first = sequences_.front().spec.clock;
    const Spec last = sequences_.back().spec;
    for (Sequence& sequence : sequences_) {
      std::optional<Clock>& clock = sequence.spec.clock;
      if (!first || !last.clock || !clock) continue;
      const Time end = last.clock->time_of(*last.frames);
      clock = {moved(clock->start, first->start, end), clock->rate,
               moved(clock->times, first->start, end)};
    }
  }
  begin_sequence();
  return true;
}

Recording& Playlist::recording(const Clip& clip) {
  if (!open_files_.contains(clip.file)) {
    const std::size_t playing = sequences_[sequence_].clips[clip_].file;
    std::erase_if(open_files_, [&](const auto& entry) { return entry.first != playing; });
    open_files_[clip.file] = open_(paths_[clip.file]);
    unchanged_.clear();
  }
  const Recordings& parts = open_files_[clip.file];
  if (unchanged_.emplace(clip.file, clip.part).second) require_unchanged(clip, parts);
  return *parts[clip.part];
}

void Playlist::require_unchanged(const Clip& clip, const Recordings& parts) const {
  const auto refuse = [&](const auto&... how) {
    throw Error("'", paths_[clip.file],
                "' has been changed or replaced since the run began: ", how...);
  };
  if (clip.part >= parts.size() || parts[clip.part]->frames < clip.first + clip.count)
    refuse("it is truncated");
  Contents now = *parts[clip.part];
  require_same_shape(model_, paths_[0], now, paths_[clip.file]);
  if (now.spec.validity && !model_.spec.validity) refuse("parts of it are now missing");
  if (now.observation.start_time != clip.start) refuse("it starts at another time");
  const Spec& listed = sequences_[sequence_].spec;
  now.observation.start_time = has_date(listed) ? std::optional(Time{}) : std::nullopt;
  if (const auto difference = setup_difference(listed, now.described()))
    refuse("then and now differ in ", *difference);
}

std::int64_t Playlist::best_frames() const {
  if (model_.best_frames > 0) return model_.best_frames;
  return std::max<std::int64_t>(1, 8 * step_bytes() / frame_bits(model_.spec));
}

// Adds what `next` holds of the frames [from, until), which the current clip has just given. These
// and that clip's end count from the start of the destination.
void Playlist::fill_gaps(const Clip& next, std::int64_t clip_end, std::int64_t from,
                         std::int64_t until) {
  const std::int64_t start = clip_end - next.shared;
  from = std::max(from, start);
  if (from >= until) return;
  Destination second = *destination_;
  const std::int64_t run = second.weight_run;
  std::vector<float> found(ceil_div(until, run) * second.cells, 1.0F);
  second.weights = [&] { return found.data(); };
  recording(next).read(from - start, until - from, Window(second).from(start));
  float* weights = destination_->weights();
  for (auto i = ceil_div(from, run) * second.cells; i < until / run * second.cells; ++i)
    weights[i] = std::max(weights[i], found[i]);
}

std::int64_t Playlist::read(Executor& executor, std::byte* samples, std::int64_t count,
                            const std::function<float*()>& weights) {
  destination_->executor = &executor;
  destination_->samples = samples;
  std::mutex mutex;
  destination_->weights = [&] {
    const std::scoped_lock lock(mutex);
    return weights();
  };
  if (spec_.frames) count = std::min(count, *spec_.frames - played_);
  const std::vector<Clip>& clips = sequences_[sequence_].clips;
  std::size_t watched = paths_.size();
  for (std::int64_t done = 0; done < count;) {
    const Clip& clip = clips[clip_];
    const std::int64_t first = clip.first + clip_played_;
    const std::int64_t length = std::min(count - done, clip.count - clip_played_);
    Recording& source = recording(clip);
    source.read(first, length, Window(*destination_).from(done - first));
    if (!source.warnings.empty()) warnings_.merge(std::exchange(source.warnings, {}));
    if (clip_ + 1 < clips.size())
      fill_gaps(clips[clip_ + 1], done + clip.count - clip_played_, done, done + length);
    if (watched != clip.file) watches_[watched = clip.file].check(warnings_);
    done += length;
    clip_played_ = (clip_played_ + length) % clip.count;
    if (clip_played_ == 0) clip_ = (clip_ + 1) % clips.size();
  }
  played_ += count;
  return count;
}

}  // namespace fringe
