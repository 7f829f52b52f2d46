#include "blocks/sources/file_source.h"

#include <cctype>

#include "blocks/kit/unpacker.h"
#include "core/stream/provenance.h"
#include "core/text/text.h"
#include "io/recording/input_file.h"
#include "io/recording/join.h"

namespace fringe {

Playlist::Options FileSource::options() const {
  Playlist::Options options{.sort_by_time = path_->size() == 1, .duration = *duration_};
  if (start_.given()) {
    if (detail::looks_like_date(start_->text())) {
      options.start = parse<Time>(*start_);
    } else {
      options.start = parse<Duration>(*start_);
    }
  }
  if (loop_.given() && !loop_->text().empty() && std::isdigit(loop_->text()[0]) != 0) {
    options.passes = parse<std::int64_t>(*loop_);
    loop_.require(options.passes >= 1, "must be at least 1, or true");
  } else if (loop_.given() && parse<bool>(*loop_)) {
    options.passes = std::nullopt;
  }
  options.start_time = source_.state().fixed_start();
  options.why_nothing = [this] { return why_nothing(); };
  return options;
}

// One table cannot stand in for files whose own tables name different antennas.
void FileSource::replace_telescope(Spec& spec, const std::string& path) const {
  const auto stored = std::exchange(spec.telescope, telescope());
  spec.attributes.erase(stated::x_orientation);
  if (!stored || *join_) return;
  auto names = std::make_shared<Telescope>(*stored);
  for (Antenna& antenna : names->antennas) antenna.enu_m = {};
  const Spec own{.axes = {{"antenna", std::ssize(names->antennas)}}, .telescope = names};
  if (!replaced_) replaced_.emplace(path, own);
  if (const auto difference = axis_difference(replaced_->second, own, "antenna")) {
    throw ConfigError("'", replaced_->first, "' and '", path, "' differ in ", *difference,
                      "; leave out the 'telescope' section, and each keeps its own");
  }
}

Recordings FileSource::open_described(const std::string& path) const {
  Recordings recordings = open(path);
  for (const auto& recording : recordings) {
    const std::optional<Time> recorded = recording->observation.start_time;
    recording->observation = source_.state().over(recording->observation, lookup(path));
    // The playlist applies a stated start, to the first file only.
    if (source_.state().fixed_start()) recording->observation.start_time = recorded;
    if (telescope()) replace_telescope(recording->spec, path);
  }
  return recordings;
}

Recordings FileSource::open_joined(const std::vector<std::string>& paths) const {
  Recordings parts;
  for (const std::string& path : paths) {
    Recordings found = open_described(path);
    join_.require(found.size() == 1, "needs unbroken files, but '", path, "' holds ", found.size(),
                  " sequences; give each file a source, and 'concatenate' those");
    parts.push_back(std::move(found[0]));
  }
  Recordings whole;
  const Axis share = source_.share(Axis{**join_, std::ssize(paths)});
  whole.push_back(join_recordings(std::move(parts), paths, share));
  return whole;
}

void FileSource::plan() {
  if (!playlist_) {
    std::vector<std::string> paths;
    for (const Path& pattern : *path_) {
      for (std::string& path : expand_path(pattern.text)) paths.push_back(std::move(path));
    }
    path_.require(!paths.empty(), "names no file");
    if (*join_) {
      join_.require(**join_ != "channel", "cannot be 'channel'; use 'concatenate' for sub-bands");
      playlist_.emplace(
          std::vector{paths[0]}, [this, paths](auto&) { return open_joined(paths); }, options());
    } else {
      playlist_.emplace(
          paths, [this](const std::string& path) { return open_described(path); }, options());
    }
  }
  pass_on_warnings();
  out_.spec() = playlist_->spec();
  note_excerpt(out_.spec());
  prefer_gulp(playlist_->best_frames());
  set_scratch(playlist_->scratch_bytes());
  out_.spec().live = *realtime_;
  realtime_.require(!*realtime_ || out_.spec().clock, "needs a 'sample_rate'");
}

// Bytes may turn out to be packed samples, whose clock this source did not know.
void FileSource::note_excerpt(Spec& spec) const {
  if (!spec.clock || spec.layout != Layout::plain || size_of(spec.dtype) != 1 ||
      is_complex(spec.dtype))
    return;
  if (start_.given() || (*duration_ && !(*duration_)->in_samples))
    spec.attributes[excerpt_attribute] = start_.given() ? "start" : "duration";
}

void FileSource::pass_on_warnings() {
  for (const std::string& warning : playlist_->take_warnings()) warn(warning);
}

void FileSource::prepare() {
  readers_.emplace(Device::cpu(), reading_threads());
  // Threads start at their first use, which need not wait for the data.
  if (out_.spec().bytes(gulp()) > task_bytes)
    readers_->parallel_for(readers_->threads(), [](std::int64_t /*task*/, int /*thread*/) {});
}

// The gaps between sequences are not waited for.
void FileSource::begin_sequence() {
  sequence_start_ = due_.value_or(std::chrono::steady_clock::now());
}

void FileSource::process(Step& step) {
  const std::int64_t count =
      playlist_->read(*readers_, step.write_bytes(out_).data(), step.frames(out_),
                      [&] { return step.write_weights(out_).data(); });
  step.produced(out_, count);
  pass_on_warnings();
  if (*realtime_) {
    const Clock& clock = *out_.spec().clock;
    const std::chrono::duration<double> elapsed(
        clock.time_of(step.first_frame(out_) + count).seconds_since(clock.start));
    due_ = sequence_start_ + std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed);
    step.sleep_until(*due_);
  }
  if (playlist_->sequence_ended()) playlist_->next_sequence() ? step.end_sequence() : step.finish();
}

std::vector<Axis> ValueType<std::vector<Axis>>::parse(const Value& value) {
  if (value.is_text()) return {{value.text(), 0}};
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    const Value& item = value.items()[i];
    if (value.is_list()) {
      for (Axis& axis : parse(item)) axes.push_back(std::move(axis));
      continue;
    }
    axes.push_back({value.keys()[i], fringe::parse<std::int64_t>(item)});
    if (axes.back().size < 1 || axes.back().size > max_axis_length) {
      item.fail("the length of an axis must be from 1 to ", max_axis_length);
    }
  }
  return axes;
}

}  // namespace fringe
