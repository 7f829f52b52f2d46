// The plots of `write_png` that have a row for each antenna: delay spectra and gains.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/stream/delay_spectrum.h"
#include "fringe/step.h"
#include "io/png/plot.h"

namespace fringe {

using SelectedPlaces = std::map<std::string, std::int64_t>;

/// An axis of the stream, with its coordinates and their unit.
png::PlotAxis plot_axis(const Spec& spec, const std::string& name);

/// The mean over time of the amplitude at each delay. It is of the selected baseline, or else of
/// every antenna against the selected one, by default the first.
class DelayPlot {
 public:
  /// Throws ConfigError unless the stream is visibilities that have such baselines.
  DelayPlot(const Spec& spec, const SelectedPlaces& selected);

  void add(const std::byte* span, const Weights& weights, std::int64_t frame);
  /// Without a title, or a label for the values.
  [[nodiscard]] png::Plot plot() const;

 private:
  struct Row {
    std::int64_t baseline;
    int antenna;
    bool reversed;  ///< Whether the antenna is the baseline's first.
    std::vector<double> sums = {};
    double frames = 0;
  };

  Spec spec_;
  DelaySpectrum spectrum_;
  std::int64_t product_;
  bool one_baseline_;
  std::string label_;
  std::vector<Row> rows_;
};

/// For each polarisation, the amplitudes and then the phases of one frame of gains. Those that are
/// flagged stay blank.
std::vector<png::Plot> gain_plots(const Spec& spec, const SelectedPlaces& selected,
                                  const std::vector<cf64>& gains);

/// A frame's elements, with NaN for those that are missing or flagged.
std::vector<cf64> valid_elements(const Spec& spec, const std::byte* span, const Weights& weights,
                                 std::int64_t frame);

}  // namespace fringe
