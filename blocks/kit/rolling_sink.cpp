// Cuts a stream into files.
//
// The block's own thread opens a file at its first frame, writes, and closes it as soon as the
// next frame would not belong in it. A second thread only flushes, for a stream that has stopped.
#include "fringe/kit/rolling_sink.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <map>
#include <mutex>
#include <ranges>
#include <thread>

#include "blocks/kit/stored_stream.h"
#include "core/stream/observation.h"
#include "fringe/labels.h"
#include "io/partial_file.h"

namespace fringe {

namespace detail {
/// "2 GB", "512 MiB", or a bare number of bytes.
struct FileSize {
  double bytes = 0;
};
}  // namespace detail

template <>
struct ValueType<detail::FileSize> {
  static std::string name() { return "size"; }
  static detail::FileSize parse(const Value& value) {
    static const std::map<std::string, double> units{
        {"", 1},         {"B", 1},        {"kB", 1e3},    {"KB", 1e3},
        {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},   {"KiB", 0x1p10},
        {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    std::istringstream text(value.text());
    double number = 0;
    std::string unit;
    if (text >> number) std::getline(text >> std::ws, unit);
    if (number <= 0 || !units.contains(unit)) {
      value.fail("'", value.text(), "' is not a size; write one such as 2 GB or 512 MiB");
    }
    return {number * units.at(unit)};
  }
};

class RollingSink::Files {
 public:
  Files(RollingSink& sink, const char* path_doc, const char* folder_mark)
      : sink_(sink), path_(&sink, path_doc) {
    path_.writer.folder_mark = folder_mark;
  }

  void plan();
  void start();
  void describe(bool new_sequence);
  void record(const Event& event);
  void process(Step& step);
  void close();
  [[nodiscard]] const Spec& opened_with() const { return opened_with_; }

 private:
  using Steady = std::chrono::steady_clock;

  [[nodiscard]] const Spec& spec() const { return sink_.input().spec(); }
  [[nodiscard]] bool rolls() const { return *roll_every_ || *roll_size_; }
  /// How many of `count` frames from `frame` belong in the open file.
  [[nodiscard]] std::int64_t fitting(std::int64_t frame, std::int64_t count) const;
  void claim(std::int64_t frame);
  void open(std::int64_t frame);
  void flush();
  void move_on(const char* cause);
  void finish(bool complete);
  void flush_when_idle(const std::stop_token& stop);

  RollingSink& sink_;
  detail::ClaimedOutput path_;
  Param<std::optional<Duration>> roll_every_{
      &sink_, "roll_every", "Start a new file at each multiple of this in UTC, or after N samples"};
  Param<std::optional<detail::FileSize>> roll_size_{
      &sink_, "roll_size", "Start a new file before the data would exceed this"};
  Param<Seconds> flush_every_{
      &sink_, "flush_every", "How long written frames may wait before they survive a crash", {1}};
  Param<std::optional<bool>> sync_{
      &sink_, "sync", "Whether a flush waits for the disk; by default it does for a live stream"};
  Counter begun_{&sink_, "files", "Files begun"};
  Counter flushed_frames_{&sink_, "flushed_frames", "Frames that would survive a crash"};

  double frame_bytes_ = 0;
  std::int64_t most_frames_ = 0;  // In one file.
  std::vector<Event> in_force_;   // When the last file ended.
  std::vector<Event> recent_;     // Since then.

  std::mutex mutex_;  // For the file and all that follows.
  std::optional<PartialFile> name_;
  bool open_ = false;
  bool synced_ = false;
  Spec opened_with_;
  std::optional<std::pair<Time, Time>> period_;  // In which the middles of its frames lie.
  std::int64_t frames_ = 0;
  std::int64_t file_frames_ = 0;
  Steady::time_point flush_due_;
  std::exception_ptr failure_;  // Of flusher_.
  std::condition_variable_any timer_;
  std::jthread flusher_;
};

void RollingSink::Files::plan() {
  constexpr std::int64_t endless = std::int64_t{1} << 62;
  const std::scoped_lock lock(mutex_);
  frame_bytes_ = sink_.plan_format();
  flush_every_.require(flush_every_->s >= 0 && flush_every_->s <= 86400, "must be from 0 to 1 day");
  most_frames_ = endless;
  if (*roll_every_) {
    roll_every_.require(!spec().records || (*roll_every_)->in_samples,
                        "counts records, as in '1000 samples'");
    const std::int64_t frames = (*roll_every_)->frames(spec());
    roll_every_.require(frames >= 1, "must be at least one frame of the input");
    if ((*roll_every_)->in_samples || !has_date(spec())) most_frames_ = frames;
  }
  if (*roll_size_) {
    const double frames = (*roll_size_)->bytes / frame_bytes_;
    roll_size_.require(frames >= 1, "must hold at least one frame, of ", si(frame_bytes_, "B"));
    most_frames_ = std::min(most_frames_, static_cast<std::int64_t>(std::min(frames, 0x1p62)));
  }
}

void RollingSink::Files::start() {
  // A name with a time in it waits for the first frame.
  if (!rolls()) claim(0);
  flusher_ = std::jthread([this](const std::stop_token& stop) { flush_when_idle(stop); });
}

// Only the first file can stop the run: by the second, there is a night to lose.
void RollingSink::Files::claim(std::int64_t frame) {
  const std::string path =
      rolls() ? detail::tagged_path(*path_, "-" + time_stamp(spec(), frame, frames_))
              : numbered_path(*path_, begun_.value() + 1);
  name_.emplace(path_, path,
                begun_.value() == 0 ? PartialFile::IfTaken::refuse : PartialFile::IfTaken::rename);
}

void RollingSink::Files::open(std::int64_t frame) {
  if (!name_) claim(frame);
  synced_ = sync_->value_or(spec().live);
  sink_.open_file({name_->working_path(), frame, synced_});
  open_ = true;
  opened_with_ = spec();
  begun_.add();
  file_frames_ = 0;
  flush_due_ = {};
  for (const Event& event : in_force_) sink_.add_event(event);
  for (const Event& event : recent_) sink_.add_event(event);
  period_.reset();
  if (!*roll_every_ || (*roll_every_)->in_samples || !has_date(spec())) return;
  const Time middle = spec().clock->middle_of(frame);
  const Rational length_s = (*roll_every_)->amount;
  const Time begin = utc_multiple_before(middle, length_s);
  // A period with a leap second is longer than the others.
  period_ = {begin, utc_multiple_before(begin.plus(1.5 * length_s.value()), length_s)};
}

std::int64_t RollingSink::Files::fitting(std::int64_t frame, std::int64_t count) const {
  count = std::min(count, most_frames_ - file_frames_);
  if (!period_ || !spec().clock || count <= 0) return std::max<std::int64_t>(count, 0);
  const Clock& clock = *spec().clock;
  if (clock.middle_of(frame) < period_->first) return 0;
  const auto frames = std::views::iota(frame, frame + count);
  const auto within = [&](std::int64_t n) { return clock.middle_of(n) < period_->second; };
  return std::ranges::partition_point(frames, within) - frames.begin();
}

void RollingSink::Files::describe(bool new_sequence) {
  const std::scoped_lock lock(mutex_);
  if (!open_) return;
  if (new_sequence && fitting(0, 1) == 0) return finish(true);
  const bool relabelled = !same_labels(opened_with_, spec());
  if (!relabelled && sink_.follow(new_sequence)) return;
  if (relabelled) return move_on("the antennas, baselines, products or coordinates changed");
  const auto hz = [](const Spec& of) { return of.band.value_or(Band{}).frequencies_hz; };
  const bool has_moved =
      opened_with_.phase_center != spec().phase_center && hz(opened_with_) == hz(spec());
  move_on(has_moved ? "the phase centre changed"
                    : "the frequencies, or something else that a file states once, changed");
}

void RollingSink::Files::move_on(const char* cause) {
  finish(true);
  sink_.warn(cause, ", so the data goes on in another file",
             rolls() ? "" : concat(", numbered -", begun_.value() + 1));
}

void RollingSink::Files::record(const Event& event) {
  const std::scoped_lock lock(mutex_);
  const Event stored = as_stored(event, spec());
  if (!open_) return recent_.push_back(stored);
  sink_.add_event(stored);
  supersede(recent_, stored);
}

void RollingSink::Files::process(Step& step) {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  const std::int64_t start = step.first_frame(sink_.input());
  const std::int64_t end = step.frames(sink_.input());
  for (std::int64_t first = 0; first < end;) {
    if (!open_) open(start + first);
    std::int64_t count = std::max<std::int64_t>(1, fitting(start + first, end - first));
    count = std::min(count, sink_.can_take(start + first, count));
    if (count < 1) {
      if (file_frames_ == 0) throw Error("even a new file cannot take the next frame");
      move_on("the file cannot take the next frame, as when a time comes twice");
      continue;
    }
    // Near the end of the disk, each write may be the one that fails: keep all before it, and
    // risk less at a time.
    constexpr double margin_bytes = 64 << 20;
    const auto room = static_cast<double>(name_->room());
    if (room < margin_bytes + (2 * frame_bytes_ * static_cast<double>(count))) {
      flush();
      const double frames = std::max(room / 4, 0x1p16) / frame_bytes_;
      count = std::clamp<std::int64_t>(static_cast<std::int64_t>(frames), 1, count);
    }
    sink_.write(step, first, count);
    first += count;
    frames_ += count;
    file_frames_ += count;
    if (fitting(start + first, 1) == 0) finish(true);
  }
  if (Steady::now() >= flush_due_) flush();
}

void RollingSink::Files::flush() {
  if (!open_ || flushed_frames_.value() == frames_) return;
  flush_due_ = Steady::now() + std::chrono::nanoseconds(std::llround(flush_every_->s * 1e9));
  sink_.flush_file();
  if (synced_) name_->sync();
  flushed_frames_.add(frames_ - flushed_frames_.value());
}

// A stream that stops must not leave its last frames waiting.
void RollingSink::Files::flush_when_idle(const std::stop_token& stop) {
  constexpr auto tick = std::chrono::milliseconds(100);
  std::unique_lock lock(mutex_);
  try {
    while (!timer_.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
      if (Steady::now() >= flush_due_) flush();
    }
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

// A file whose last flush fails still gets its name, for what it holds. One that cannot be closed
// may be damaged, and stays NAME.partial.
void RollingSink::Files::finish(bool complete) {
  std::exception_ptr failure;
  try {
    flush();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  open_ = false;
  for (const Event& event : std::exchange(recent_, {})) supersede(in_force_, event);
  sink_.close_file(complete && !failure);
  if (file_frames_ > 0 || std::filesystem::exists(name_->working_path())) {
    name_->finish(complete && !failure);
  } else if (complete) {
    sink_.warn("no frame arrived, so no file was written");
  }
  name_.reset();
  if (failure) std::rethrow_exception(failure);
}

void RollingSink::Files::close() {
  flusher_ = {};
  // Even a stream without frames leaves its header, if the name is known.
  if (begun_.value() == 0 && name_) open(0);
  if (open_) finish(sink_.completed());
  name_.reset();
  if (failure_) std::rethrow_exception(failure_);
  if (begun_.value() == 0 && sink_.completed())
    sink_.warn("no frame arrived, so no file was written");
}

RollingSink::RollingSink(const char* path_doc) : RollingSink(path_doc, "") {}
RollingSink::RollingSink(const char* path_doc, const char* folder_mark)
    : files_(std::make_unique<Files>(*this, path_doc, folder_mark)) {}
RollingSink::~RollingSink() = default;

bool RollingSink::follow(bool new_sequence) {
  const Spec& before = files_->opened_with();
  const Spec& now = input().spec();
  return !new_sequence && before.scale == now.scale && !label_difference(before, now);
}

std::int64_t RollingSink::can_take(std::int64_t /*first_frame*/, std::int64_t count) const {
  return count;
}

void RollingSink::plan() { files_->plan(); }
void RollingSink::start() { files_->start(); }
void RollingSink::begin_sequence() { files_->describe(true); }
void RollingSink::update() { files_->describe(false); }
void RollingSink::record(const Event& event) { files_->record(event); }
void RollingSink::process(Step& step) { files_->process(step); }
void RollingSink::close() { files_->close(); }

}  // namespace fringe
