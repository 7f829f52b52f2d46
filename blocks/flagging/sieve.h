// Searches the amplitudes of some baselines for interference, one window of frames after another.
#pragma once

#include "blocks/flagging/outliers.h"
#include "fringe/buffer.h"

namespace fringe::flagging {

class Sieve {
 public:
  struct Size {
    int window;
    int channels;
    int baselines;

    /// The frames that are kept: a window, and those before it that it is compared with.
    [[nodiscard]] int rows() const { return window + std::max(window, Eight::size); }
    [[nodiscard]] std::int64_t columns() const { return std::int64_t{channels} * baselines; }
    [[nodiscard]] std::int64_t boxes() const;
    [[nodiscard]] std::int64_t lines() const;
    [[nodiscard]] std::int64_t noises() const;
    [[nodiscard]] std::int64_t bytes() const;
  };

  Sieve(Executor& executor, Size size);

  void forget() { amplitudes_.past = amplitudes_.frames = 0; }
  /// Moves on to a window of so many frames, which the caller then fills.
  const Amplitudes& next(int frames);
  /// Marks the window's interference. `lowered` is as in JudgeBoxes.
  void search(float threshold, const std::uint8_t* lowered);
  [[nodiscard]] const Amplitudes& amplitudes() const { return amplitudes_; }

 private:
  Executor& executor_;
  Size size_;
  Buffer<Four> values_, levels_, noises_, means_, remembered_, roughness_;
  Buffer<Mark> marks_;
  Buffer<float> counts_, remembered_counts_;
  Amplitudes amplitudes_;
};

}  // namespace fringe::flagging
