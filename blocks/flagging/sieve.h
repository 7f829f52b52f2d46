// Searches the amplitudes of some baselines for interference, one window of frames after another.
#pragma once

#include "blocks/flagging/plane.h"
#include "fringe/buffer.h"

namespace fringe::flagging {

class Sieve {
 public:
  /// Means over many baselines have no scatter of their own, and interference cannot lower them.
  enum class Input : std::uint8_t { baselines, means };

  struct Size {
    int window;
    int channels;
    int baselines;
    Input input;

    /// The frames that are kept: a window, and those before it that it is compared with.
    [[nodiscard]] int rows() const {
      return window + std::max(std::clamp(window, +Eight::size, most_lead), window / 2);
    }
    /// Without memory yet.
    [[nodiscard]] Planes planes(Device device) const;
    [[nodiscard]] std::int64_t bytes(Device device) const;
  };

  Sieve(Executor& executor, Size size);

  void forget() { planes_.shape.past = planes_.shape.frames = planes_.shape.seen = 0; }
  /// Moves on to a window of so many frames, whose amplitudes the caller then stores.
  const Planes& next(int frames);
  /// Finds the levels and the noise, which search() needs.
  void measure();
  /// Scales what lies before a step in the gain, so that the step is not searched.
  void undo_gain_steps();
  /// Marks the window's interference.
  void search(float threshold);
  [[nodiscard]] const Planes& planes() const { return planes_; }

 private:
  /// Calls `passes(run)`, in which `run(times, columns, work)` does some work on every baseline.
  template <class Passes>
  void on_all(const Passes& passes);

  Executor& executor_;
  Size size_;
  Planes planes_;
  Buffer<std::byte> kept_, scratch_;
};

}  // namespace fringe::flagging
