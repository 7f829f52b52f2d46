// Plots with labelled axes.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "io/png/canvas.h"

namespace fringe::png {

struct PlotAxis {
  std::string label;
  std::vector<double> coordinates;  ///< Of each cell, rightward or upward.
};

struct Plot {
  std::string title;
  PlotAxis x;
  std::optional<PlotAxis> y;  ///< With it the values are colours; without, a curve.
  bool square_cells = false;
  std::string value_label;
  std::vector<float> values;                   ///< [y][x]. Those that are not finite stay blank.
  std::optional<std::array<double, 2>> range;  ///< By default, that of the values.
  /// Room for the numbers on the left, in pixels, so that plots above each other line up.
  int least_margin = 0;
};

Canvas draw(const Plot& plot);

}  // namespace fringe::png
