// Lets the monitor see a little of an output without holding it up.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "blocks/kit/gpu/for_each.h"
#include "core/block/state.h"
#include "core/device/gpu.h"

namespace fringe::detail {

/// Both methods are for the block's thread.
class Probe {
 public:
  virtual ~Probe() = default;
  virtual void prepare(const Executor& /*executor*/) {}
  /// After each step that has produced frames. `spec` is the output's, and stays as it is.
  virtual void take(const OutputState& output, const std::shared_ptr<const Spec>& spec,
                    Executor& executor) = 0;
};

/// An element of a frame in the plain layout, and its weight's cell; or a step from one to another.
struct FramePlace {
  std::int64_t element = 0;  ///< Negative for one that the frame does not have.
  std::int64_t cell = 0;

  friend bool operator==(const FramePlace&, const FramePlace&) = default;
};

/// Copies some elements of a step's last frame into a small buffer, but only if the previous copy
/// has been looked at. So with nobody watching, nothing is copied. The elements are the same points
/// along each of a few lines, whose starts the watcher may move.
class FrameProbe : public Probe {
 public:
  static constexpr int most_lines = 8;

  struct Sample {
    std::shared_ptr<const Spec> spec;  ///< Null until there is a sample.
    std::optional<Time> time;
    std::vector<FramePlace> starts;
    std::vector<cf64> values;  ///< [line][point]; NaN where it is missing or flagged.
  };

  FrameProbe(DType type, std::vector<FramePlace> points, int lines)
      : type_(type), points_(std::move(points)), lines_(lines) {}

  void prepare(const Executor& executor) override;
  void take(const OutputState& output, const std::shared_ptr<const Spec>& spec,
            Executor& executor) override;

  // For one watcher at a time.
  /// For the next copy. There are at most as many as it was made for.
  void aim(const std::vector<FramePlace>& starts);
  const Sample& look();

 private:
  DType type_;
  std::vector<FramePlace> points_;
  int lines_;
  Buffer<FramePlace> points_on_device_;
  Buffer<std::byte> samples_;
  Buffer<float> weights_;
  gpu::Event arrived_;
  std::mutex mutex_;  // The block's thread never waits for it.
  std::vector<FramePlace> starts_;
  std::optional<Sample> taken_;  // Without its values, until the watcher has looked.
  Sample sample_;
};

/// Keeps the latest records of a stream.
class RecordProbe : public Probe {
 public:
  /// Enough for both polarisations of a large array.
  static constexpr std::int64_t most_records = 4096;

  struct Sample {
    std::shared_ptr<const Spec> spec;  ///< Null until there is a record.
    std::int64_t total = 0;            ///< How many there have been.
    std::deque<double> values;         ///< [record][column]
  };

  void take(const OutputState& output, const std::shared_ptr<const Spec>& spec,
            Executor& executor) override;
  /// Any thread may ask.
  Sample look();

 private:
  std::mutex mutex_;
  Sample sample_;
};

/// Over {1, lines, points}: copies the elements side by side, and their weights.
struct PickElements {
  const std::byte* frame;
  const float* weights;  ///< The frame's; null if all are 1.
  int element_bytes;
  FramePlace starts[FrameProbe::most_lines];
  const FramePlace* points;
  std::int64_t count;  ///< Of the points.
  std::byte* samples_to;
  float* weights_to;

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int line, int point) const {
    const std::int64_t index = (line * count) + point;
    const FramePlace step = points[point];
    if (step.element < 0) {
      weights_to[index] = 0;
      return;
    }
    weights_to[index] = weights == nullptr ? 1 : weights[starts[line].cell + step.cell];
    const std::byte* from = frame + ((starts[line].element + step.element) * element_bytes);
    std::byte* to = samples_to + (index * element_bytes);
    // Each store of a GPU crosses the link, so it should be as wide as it can.
    if (element_bytes == sizeof(double)) {
      *reinterpret_cast<std::uint64_t*>(to) = *reinterpret_cast<const std::uint64_t*>(from);
      return;
    }
    for (int byte = 0; byte < element_bytes; ++byte) to[byte] = from[byte];
  }
};

}  // namespace fringe::detail
