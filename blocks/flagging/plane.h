// What `flag_visibilities` keeps of a baseline: its amplitudes over time and frequency, for the
// present window of frames and some frames before it, and what has been worked out from them.
//
// The search is written for one baseline. On the CPU a thread takes a baseline through all of it,
// and so each baseline's memory is in one piece. On a GPU neighbouring threads take neighbouring
// baselines, and so those of a bundle of 32 are interleaved.
#pragma once

#include <algorithm>
#include <cstddef>

#include "blocks/flagging/four.h"
#include "blocks/kit/gpu/for_each.h"

namespace fringe::flagging {

/// Which pass of the search flagged a sample. With it, a pass can leave out what earlier ones have
/// flagged, and yet not depend on the order of its own threads.
/// The first two passes find what is bright.
enum class Mark : std::uint8_t { clean = 0, last_bright = 2 };

/// The most frames before the window that a burst is compared with.
inline constexpr int most_lead = 16;

/// The frames over which the noise is averaged.
inline constexpr int long_ago = 128;

/// How many samples a box's mean has, and what share those are if faint flagged ones are counted
/// too.
struct alignas(8) Fill {
  float count;
  float share;
};

/// By how much more than their noise some boxes differ; see roughness.h.
struct Roughness {
  Four jagged;  ///< From one to the next.
  Four wavy;    ///< Smoothly, as in a ripple.
};

/// Logarithms, for one frame and the whole band.
struct FrameSummary {
  Four amplitude;       ///< Over the usual one.
  Four relative_noise;  ///< Over the amplitude.
  Four shift;           ///< Of the factor that brings the frame to the latest gain.
};

/// Where an array begins in a bundle's memory, in bytes.
template <class T>
struct Array {
  std::int64_t start;
};

/// What is the same for all baselines. Frame 0 is the window's first, and earlier frames have
/// negative numbers. The rows that hold them are used in a circle.
struct PlaneShape {
  int rows;
  int channels;
  int pitch;           ///< From one row to the next.
  int bundle;          ///< Baselines that are interleaved: a power of two.
  float finest_share;  ///< Nothing is judged more finely than this share of the amplitude.
  int first_row = 0;
  int frames = 0;
  int seen = 0;  ///< Frames so far, the window's included, up to long_ago.
  int past = 0;  ///< The frames before the window that are still there.

  // These last from one window to the next.
  Array<Four> amplitudes;   ///< [row][channel], NaN where there is none.
  Array<Four> residuals;    ///< [row][channel]: the same, less what is smooth in frequency.
  Array<Mark> marks;        ///< [row][channel]
  Array<Four> fullest;      ///< [channel]: the greatest weight so far.
  Array<Four> levels;       ///< [channel]: the usual amplitude.
  Array<Four> flickers;     ///< [channel]: the mean change from frame to frame.
  Array<Four> ripples;      ///< [channel]: the mean residual, as a share of the smooth part.
  Array<Four> noises;       ///< [channel]: the scatter of one amplitude.
  Array<Four> past_noises;  ///< [quantity][channel]: the same, with no margin or floor.
  Array<Four> gains;        ///< [frame] of the window: what that is to be multiplied by.
  Array<Four> memories;     ///< [quantity][channel]: means that fade slowly.
  Array<float> remembered;  ///< The frames that each of those stands for.
  Array<Four> calm;         ///< [channel]: see FollowSurges.
  Array<int> surge_frames;
  Array<Four> factors;      ///< [quantity]: see FindFactors.
  Array<Four> noise_share;  ///< Of the squared amplitude.

  // These are needed only during a search.
  Array<FrameSummary> summaries;  ///< [lead + frames]
  Array<Four> means;              ///< [time][channel] of the present boxes.
  Array<Fill> fills;
  Array<Roughness> roughness;  ///< [group of lines] of the same.
  Array<float> evidence;       ///< [frame][channel] of the window.

  [[nodiscard]] FRINGE_HOST_DEVICE int at(int frame, int channel) const {
    const int row = first_row + frame;
    return (pitch * (row < 0 ? row + rows : (row < rows ? row : row - rows))) + channel;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int lead() const { return std::min(past, +most_lead); }
  [[nodiscard]] FRINGE_HOST_DEVICE bool has(int frame, int channel) const {
    return frame >= -past && frame < frames && channel >= 0 && channel < channels;
  }
  /// The `n`th of `count` frames that are spread over all that are there.
  [[nodiscard]] FRINGE_HOST_DEVICE int spread_frame(int n, int count) const {
    return (((2 * n) + 1) * (past + frames) / (2 * count)) - past;
  }
};

/// One baseline.
struct Plane : PlaneShape {
  std::byte* kept;
  std::byte* scratch;
  int lane;  ///< In its bundle.

  template <class T>
  FRINGE_HOST_DEVICE T& operator()(Array<T> array, int index) const {
    return item<T>(kept + array.start, index);
  }
  /// For the arrays that are needed only during a search.
  template <class T>
  [[nodiscard]] FRINGE_HOST_DEVICE T& temporary(Array<T> array, int index) const {
    return item<T>(scratch + array.start, index);
  }
  /// Frames before the window are taken to be as noisy as its first.
  [[nodiscard]] FRINGE_HOST_DEVICE Four noise(int frame, int channel) const {
    return (*this)(noises, channel) * (*this)(gains, std::max(frame, 0));
  }
  /// Whether any product has a scatter that is worth a search; see FindFactors.
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_bright() const { return any_known((*this)(factors, 1)); }
  [[nodiscard]] FRINGE_HOST_DEVICE bool is_clean(int place) const {
    return (*this)(marks, place) == Mark::clean;
  }
  /// Whether no pass before `pass` has flagged a sample.
  [[nodiscard]] FRINGE_HOST_DEVICE bool was_clean(int frame, int place, Mark pass) const {
    const Mark mark = (*this)(marks, place);
    return mark == Mark::clean || (mark == pass && frame >= 0);
  }
  FRINGE_HOST_DEVICE void flag(int place, Mark pass) const {
    if (is_clean(place)) (*this)(marks, place) = pass;
  }

 private:
  template <class T>
  [[nodiscard]] FRINGE_HOST_DEVICE T& item(std::byte* array, int index) const {
#ifdef __CUDA_ARCH__
    index = (index * bundle) + lane;
#endif
    return reinterpret_cast<T*>(array)[index];
  }
};

/// All baselines.
struct Planes {
  PlaneShape shape;
  int baselines;
  std::byte* kept;
  std::byte* scratch;
  std::int64_t kept_bytes;  ///< Of a bundle.
  std::int64_t scratch_bytes;

  [[nodiscard]] FRINGE_HOST_DEVICE int bundles() const {
    return (baselines + shape.bundle - 1) / shape.bundle;
  }
  [[nodiscard]] FRINGE_HOST_DEVICE Plane in_bundle(std::int64_t bundle, int lane,
                                                   std::int64_t scratch_slot = 0) const {
    return {shape, kept + (bundle * kept_bytes), scratch + (scratch_slot * scratch_bytes), lane};
  }
  /// Without scratch of its own.
  FRINGE_HOST_DEVICE Plane operator[](int baseline) const {
#ifdef __CUDA_ARCH__
    return in_bundle(baseline >> (__ffs(shape.bundle) - 1), baseline & (shape.bundle - 1));
#else
    return in_bundle(baseline, 0);
#endif
  }
};

/// Over {bundles, times × columns, bundle}: calls `work(plane, time, column)` on a GPU.
template <class Work>
struct OnPlanes {
  Planes planes;
  int columns;
  Work work;

  FRINGE_HOST_DEVICE void operator()(std::int64_t bundle, int row, int lane) const {
    if ((bundle * planes.shape.bundle) + lane >= planes.baselines) return;
    work(planes.in_bundle(bundle, lane, bundle), row / columns, row % columns);
  }
};

/// What is searched. Interference raises the amplitudes of noise, but on a bright source it mostly
/// scatters them.
enum class Quantity : std::uint8_t { amplitude, scatter };

/// A residual, less what the bandpass's ripple makes of the sky.
FRINGE_HOST_DEVICE inline Four unexplained(const Plane& plane, int place, int channel) {
  const Four residual = plane(plane.residuals, place);
  return residual - (plane(plane.ripples, channel) * (plane(plane.amplitudes, place) - residual));
}

template <Quantity Of>
FRINGE_HOST_DEVICE Four value_of(const Plane& plane, int place, int channel) {
  if constexpr (Of == Quantity::amplitude) return plane(plane.amplitudes, place);
  return magnitudes(unexplained(plane, place, channel));
}

}  // namespace fringe::flagging
