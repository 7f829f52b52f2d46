// Brings the beam and the true time of each image from the block that made it to the sinks that
// state them.
//
// A beam depends on the flags, so a GPU knows it only when the image is done, which is too late for
// a label. Instead the imager leaves a sample of each image's uv points here, in the order of its
// stream. By the time a sink has the image, that sample has arrived too.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "fringe/spec.h"

namespace fringe {

struct UvSample {
  float u = 0, v = 0;  ///< In wavelengths.
  float weight = 0;
};

/// An elliptical Gaussian.
struct Beam {
  double major_rad = 0, minor_rad = 0;  ///< Full widths at half power.
  double angle_rad = 0;                 ///< Of the major axis, from north through east.
};

/// The Gaussian that best fits the main lobe of the points' point-spread function. None if they lie
/// on one line.
std::optional<Beam> fit_beam(std::span<const UvSample> points);

namespace detail {

/// Any thread may use it.
class BeamLog {
 public:
  /// For a sink, in prepare(). Without a reader, the imager takes no samples.
  int add_reader();
  [[nodiscard]] bool has_readers() const;

  /// An image of the data about `middle` is under way, and `points` will be filled before it is.
  /// They are at the frequency `hz`. They must stay until settle() has been called for them.
  /// `middle` is the clock's, and `true_middle` is earlier for an image that ended early.
  void expect(Time middle, Time true_middle, double hz, std::span<const UvSample> points);
  /// The points of the oldest image that this has not yet been called for have arrived.
  void settle();

  struct Findings {
    std::optional<Beam> beam;    ///< The mean, if the frame is made of several images.
    std::optional<Time> middle;  ///< If it is one image, which ended early.
  };
  /// Of a frame that the reader has received.
  Findings findings_of(int reader, const Spec& spec, std::int64_t frame);

 private:
  struct Entry {
    Time middle, true_middle;
    double hz;
    std::span<const UvSample> points;  // None once they are fitted.
    std::optional<Beam> beam = {};
  };

  void fit(Entry& entry);

  mutable std::mutex mutex_;
  std::deque<Entry> entries_;
  // These count entries from the first that there ever was.
  std::int64_t dropped_ = 0;
  std::int64_t settled_ = 0;
  std::vector<std::int64_t> unread_;
  // The latest fit, which mostly serves the next image too.
  std::vector<UvSample> fitted_;
  std::optional<Beam> beam_;
};

/// A block that makes images. A sink finds it through core/block/upstream.h.
class LogsBeams {
 public:
  virtual ~LogsBeams() = default;
  [[nodiscard]] virtual std::shared_ptr<BeamLog> beam_log() const = 0;
};

}  // namespace detail
}  // namespace fringe
