// The base of a sink whose stream goes into one file after another.
//
// It gives the block the parameters `path`, `overwrite`, `roll_every`, `roll_size`, `flush_every`
// and `sync`, and decides when a file begins, is flushed and ends. It names each file, keeps it
// from the run's inputs and other writers, and calls it NAME.partial until it is whole. The block
// supplies the format. docs/outputs.md says what a user sees.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "fringe/block.h"

namespace fringe {

/// For each file the order is:
///
///     open_file  (write | follow | add_event | flush_file)...  close_file
///
/// No two of these run at once, but flush_file() may be called by another thread while the stream
/// is idle. Each throws if it fails.
class RollingSink : public Block {
 public:
  ~RollingSink() override;

 protected:
  struct File {
    std::string path;              ///< To create or empty. It is renamed after close_file().
    std::int64_t first_frame = 0;  ///< Within the input's current sequence.
    /// Whether flushes wait for the disk. That is done after flush_file(), so only a format that
    /// must order its own writes needs to know.
    bool sync = false;
  };

  /// `path_doc` describes the parameter `path`.
  explicit RollingSink(const char* path_doc);
  /// For a format whose files are folders, which open_file() finds empty. It must put a file called
  /// `folder_mark` there: `overwrite` replaces no folder without it.
  RollingSink(const char* path_doc, const char* folder_mark);

  [[nodiscard]] virtual const InputPort& input() const = 0;
  /// In place of plan(): checks the input. Returns the most bytes that a frame adds to a file.
  virtual double plan_format() = 0;
  virtual void open_file(const File& file) = 0;
  /// Stores `count` frames, from frame `first` of the step's span.
  virtual void write(Step& step, std::int64_t first, std::int64_t count) = 0;
  /// Hands all that was written to the system, as a file that could be read after a crash.
  virtual void flush_file() = 0;
  /// `complete` is false if the run was cut short. A file without frames may be deleted.
  virtual void close_file(bool complete) = 0;

  /// A new sequence begins, or the input's spec has changed within one. Returns whether the open
  /// file can go on. By default it cannot for a new sequence, or for other labels or another scale.
  /// Other antennas, baselines, products or coordinates end it without asking.
  virtual bool follow(bool new_sequence);
  /// How many of `count` frames, from `first_frame` of the sequence, the open file can take. The
  /// rest go to the next. By default it takes all.
  [[nodiscard]] virtual std::int64_t can_take(std::int64_t first_frame, std::int64_t count) const;
  /// A live change, to be stored if the format has a place for it. A new file is first told of the
  /// earlier ones that are still in force.
  virtual void add_event(const Event& /*event*/) {}

 private:
  class Files;

  void plan() final;
  void start() final;
  void begin_sequence() final;
  void update() final;
  void record(const Event& event) final;
  void process(Step& step) final;
  void close() final;

  std::unique_ptr<Files> files_;
};

}  // namespace fringe
