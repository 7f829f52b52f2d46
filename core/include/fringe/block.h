// The base class of every block. This is the one header that a plugin needs.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "fringe/buffer.h"
#include "fringe/param.h"
#include "fringe/port.h"
#include "fringe/records.h"
#include "fringe/registry.h"
#include "fringe/step.h"

namespace fringe {

/// On which shares of a stream that is split between ranks a block gives what it would on the
/// whole. The planner refuses it the others. A share's axis has an `offset`, by which to index any
/// table.
enum class Shares : std::uint8_t { none, channels, any };

/// Where a block can run.
enum class Devices : std::uint8_t {
  cpu,
  gpu,
  both,    ///< On the pipeline's device.
  follow,  ///< Wherever its first input already is.
};

/// What becomes of the frames at the end of a sequence that are too few for another output.
enum class Tail : std::uint8_t {
  drop,
  /// A last step gets all that is left, even less than the overlap. Its outputs are as long as
  /// the ratio gives for the whole span, rounded up.
  keep,
};

/// A live change of a parameter, which travels down the streams from the frame where it applied.
struct Event {
  std::string block;
  std::string param;
  std::string value;         ///< As YAML.
  std::int64_t frame = 0;    ///< Of the input of the block that is told.
  std::optional<Time> time;  ///< When it took effect, if the stream has a clock.
};

/// The runtime calls a block's methods in this order, never two at once:
///
///     plan  prepare  start  (begin_sequence  process...  end_sequence)...  close
///
/// An exception from any of them fails the run. Built-in blocks use this interface and no other.
class Block : public ParamSet {
 public:
  Block();
  virtual ~Block();

  [[nodiscard]] virtual Devices devices() const { return Devices::cpu; }
  [[nodiscard]] virtual Shares shares() const { return Shares::none; }

  /// Checks parameters and inputs, describes the outputs, and makes the declarations below. It
  /// runs several times, and again before each later sequence and each update(), where it must
  /// give the same shapes. So it should be cheap, keep no data, and touch no GPU or output file.
  virtual void plan() {}
  /// Allocates, compiles and warms up. Gulps and layouts are final.
  virtual void prepare() {}
  /// Opens outputs. Every block of the pipeline is prepared by now.
  virtual void start() {}
  /// Frames count from 0 again: forget the earlier ones.
  virtual void begin_sequence() {}
  virtual void process(Step& step) = 0;
  /// A live parameter or an input's spec has changed within the sequence, and plan() has run.
  virtual void update() {}
  /// Tells of a live change here or upstream, so that a sink can store it.
  virtual void record(const Event& /*event*/) {}
  /// The step has no input frames, and room for one frame on each output that accumulates.
  virtual void end_sequence(Step& /*step*/) {}
  /// Closes outputs. It follows every start(), also when the run is aborted.
  virtual void close() {}
  /// A live change is first tried on a fresh block with the new settings, of which only this and
  /// plan() are called. Take from `running`, which is of the same class and busy on another thread,
  /// whatever its first plan settled for the whole run.
  virtual void stand_in_for(const Block& /*running*/) {}

  [[nodiscard]] detail::BlockState& state() const { return *state_; }

 protected:
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Device device() const;
  /// The description's telescope, or null. A source's outputs get it without asking.
  [[nodiscard]] const std::shared_ptr<const Telescope>& telescope() const;
  /// The whole description as YAML, with its variables filled in, for sinks to store.
  [[nodiscard]] const std::string& pipeline_text() const;
  /// From prepare() on.
  [[nodiscard]] Executor& executor() const;
  /// From prepare() on: the most frames that a step advances the inputs, or a source's output.
  [[nodiscard]] std::int64_t gulp() const;

  /// For close(): whether the block saw its input to the end, or to the end of a drain. If not, the
  /// run was aborted or has failed, and what a sink wrote should replace no older file.
  [[nodiscard]] bool completed() const;

  /// For plan(): each input span has this many more frames, which the next step sees again.
  void set_overlap(std::int64_t frames);
  void set_tail(Tail tail);
  /// For plan(): steps advance by multiples of `frames`, but for a sequence's last.
  void set_gulp_multiple(std::int64_t frames);
  /// For plan(): the gulp to take unless the description gives one.
  void prefer_gulp(std::int64_t frames);
  /// For plan(): what prepare() will allocate on the block's device, for the memory check.
  void set_scratch(std::int64_t bytes, std::int64_t bytes_per_gulp_frame = 0);
  /// For plan(): the real operations for each input frame, which `fringe check --ranks` adds up.
  void set_operations(double per_frame);
  /// For plan(): which of several ways the block takes, and why not a faster one. `fringe check`
  /// and the report show it.
  void set_path(std::string text);

  /// Logs a warning with the block's name, once however often it is repeated, and keeps it for
  /// the report.
  template <class... Parts>
  void warn(const Parts&... parts) const {
    warn_once(concat(parts...));
  }

 private:
  void warn_once(const std::string& message) const;

  std::unique_ptr<detail::BlockState> state_;
};

/// A count that appears in the summary and the report. Any thread may add to it.
class Counter {
 public:
  Counter(Block* block, std::string name, std::string doc);

  void add(std::int64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  [[nodiscard]] std::int64_t value() const { return value_.load(std::memory_order_relaxed); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& doc() const { return doc_; }

 private:
  std::string name_;
  std::string doc_;
  std::atomic<std::int64_t> value_ = 0;
};

}  // namespace fringe
