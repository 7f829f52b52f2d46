// The element-wise steps of this family, for for_each(). MultiplyByChirp stands between
// dedisperse's two FFTs, and MeanWeights makes the weights of that block and of `fdmt`.
// ShiftChannels is `align_channels`, and FoldFrames is `fold`. Each call makes one element of the
// result.
#pragma once

#include "blocks/kit/gpu/complex.h"
#include "blocks/kit/gpu/for_each.h"
#include "fringe/step.h"

namespace fringe::pulses {

/// Over {segments, streams, bins}.
template <class Real>
struct MultiplyByChirp {
  Complex<Real>* spectra;
  const Complex<Real>* chirps;  ///< [channel][bin]
  std::int64_t streams, bins;
  int channels, channel_stride;
  bool conjugate;  ///< The spectra, first.

  FRINGE_HOST_DEVICE void operator()(std::int64_t segment, int stream, int bin) const {
    Complex<Real>& value = spectra[(((segment * streams) + stream) * bins) + bin];
    const int channel = stream / channel_stride % channels;
    value = (conjugate ? conj(value) : value) * chirps[(channel * bins) + bin];
  }
};

/// Over {frames, 1, elements}: each comes from so many frames later as its table says.
struct ShiftChannels {
  const void* from;
  void* to;
  const std::int32_t* shifts;
  std::int64_t elements;
  int bytes;  ///< Of an element.

  template <class T>
  FRINGE_HOST_DEVICE void move(std::int64_t index, int shift) const {
    static_cast<T*>(to)[index] = static_cast<const T*>(from)[index + (shift * elements)];
  }
  FRINGE_HOST_DEVICE void operator()(std::int64_t frame, int /*row*/, int element) const {
    const std::int64_t index = (frame * elements) + element;
    if (bytes == 1) move<std::uint8_t>(index, shifts[element]);
    if (bytes == 2) move<std::uint16_t>(index, shifts[element]);
    if (bytes == 4) move<std::uint32_t>(index, shifts[element]);
    if (bytes == 8) move<std::uint64_t>(index, shifts[element]);
    if (bytes == 16) move<Complex<double>>(index, shifts[element]);
  }
};

/// The same for weights, over {frames, 1, cells}.
struct ShiftWeights {
  struct Source {
    std::int32_t cell, shift;
  };

  Weights from;
  float* to;
  const Source* sources;
  std::int64_t cells;

  FRINGE_HOST_DEVICE void operator()(std::int64_t frame, int /*row*/, int cell) const {
    to[(frame * cells) + cell] = from.at(frame + sources[cell].shift, sources[cell].cell);
  }
};

/// Over {1, bins, elements}: adds some frames of one integration to its profiles. A call visits its
/// bin in each turn, so every sum is made in the order of time.
struct FoldFrames {
  struct Sum {
    double values, weights;
    std::int64_t frames;
  };

  const float* samples;  ///< From the step's first frame.
  Weights weights;
  const std::int32_t* cell_of;
  std::int64_t elements;
  int bins;
  /// Frame n of the integration lies phase + n * (rate + n * change) bins after a phase of 0.
  double phase, rate, change;
  std::int64_t first, end;  ///< The frames to add, counted in the integration.
  std::int64_t step_first;  ///< The step's first frame, counted likewise.
  std::int64_t integration;
  Sum* sums;  ///< [bin][element]
  /// If the integration ends here: [element][bin], and [cell][bin].
  float* means;
  float* mean_weights;

  [[nodiscard]] FRINGE_HOST_DEVICE double place_of(std::int64_t frame) const {
    const auto n = static_cast<double>(frame);
    return fma(n, fma(n, change, rate), phase);
  }

  FRINGE_HOST_DEVICE void operator()(std::int64_t /*sheet*/, int bin, int element) const {
    Sum sum = first == 0 ? Sum{} : sums[(bin * elements) + element];
    const int cell = cell_of[element];
    for (std::int64_t frame = first; frame < end;) {
      const double place = place_of(frame);
      const double start = (ceil((floor(place) - bin) / bins) * bins) + bin;
      if (place < start) {
        // A guess at the bin's first frame, which the exact rule then corrects.
        const double ahead = (start - place) / fma(2.0 * frame, change, rate);
        frame += static_cast<std::int64_t>(fmin(ahead, static_cast<double>(end - frame)));
        while (place_of(frame - 1) >= start) --frame;
        while (frame < end && place_of(frame) < start) ++frame;
      }
      for (; frame < end && place_of(frame) < start + 1; ++frame, ++sum.frames) {
        const double weight = weights.at(frame - step_first, cell);
        if (!(weight > 0)) continue;
        sum.values += weight * samples[((frame - step_first) * elements) + element];
        sum.weights += weight;
      }
    }
    sums[(bin * elements) + element] = sum;
    if (means == nullptr) return;
    const bool any = sum.weights > 0;
    means[(std::int64_t{element} * bins) + bin] = any ? sum.values / sum.weights : 0;
    mean_weights[(std::int64_t{cell} * bins) + bin] =
        any ? sum.weights / sum.frames * end / integration : 0;
  }
};

/// Over {runs, 1, cells}: the mean weight of the frames that a run of output comes from. It is
/// negative if any of them is flagged. The runtime would take the least weight, and so lose a whole
/// segment or sweep for one lost packet.
struct MeanWeights {
  Weights weights;
  std::int64_t frames;  ///< Of the input span.
  std::int64_t run, overlap;
  std::int64_t cells;
  float* means;
  bool flags_all = false;

  FRINGE_HOST_DEVICE void operator()(std::int64_t index, int /*row*/, int cell) const {
    const std::int64_t first = index * run;
    const std::int64_t end = std::min(frames, first + run + overlap);
    double sum = weights.complete() ? end - first : 0;
    bool flagged = flags_all;
    std::int64_t source = (first + weights.phase) / weights.run;
    for (std::int64_t frame = first; frame < end && !weights.complete(); ++source) {
      const std::int64_t next = std::min(end, ((source + 1) * weights.run) - weights.phase);
      const double weight = weights.data[(source * weights.cells) + cell];
      sum += fabs(weight) * static_cast<double>(next - frame);
      flagged |= weight < 0;
      frame = next;
    }
    means[(index * cells) + cell] = (flagged ? -sum : sum) / (end - first);
  }
};

}  // namespace fringe::pulses
