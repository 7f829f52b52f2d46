// What the monitor shows of a stream, which it tells from the stream's axes, and where in a frame
// that lies.
#pragma once

#include <string>
#include <vector>

#include "pipelines/run/probe.h"

namespace fringe::detail {

/// What a watcher has asked for, by name. What is empty is left to the monitor.
struct PlotChoice {
  std::string antenna;
  std::string with;  ///< The other antenna of a baseline.
  std::string product;

  friend bool operator==(const PlotChoice&, const PlotChoice&) = default;
};

/// Each takes one probe.
enum class Subject : std::uint8_t {
  powers,         ///< The spectrum of a real stream.
  autos,          ///< The spectra of some antennas.
  crosses,        ///< Those of some baselines.
  delays,         ///< The same, in neighbouring channels, for a transform.
  matrix,         ///< [antenna][antenna], in one channel.
  image,          ///< [row][column], with north at the top and east to the left.
  gains,          ///< [channel][antenna]
  antenna_gains,  ///< The spectrum of each feed of one antenna.
};

std::vector<Subject> subjects_of(const Spec& spec);
/// The steps from the start of a line to its points.
std::vector<FramePlace> points_of(Subject subject, const Spec& spec);
/// The most lines that any choice gives it.
int lines_of(Subject subject);
std::vector<std::int64_t> channels_shown(Subject subject, const Spec& spec);
std::int64_t image_width(const Spec& spec);

/// The lines of a subject, for one choice.
struct Sight {
  std::vector<FramePlace> starts = {};
  std::vector<std::string> labels = {};  ///< Of the lines; for a map, of its columns.
  std::string product = {};
  std::string note = {};  ///< Why there are no lines.
};

Sight sight_of(Subject subject, const Spec& spec, const PlotChoice& choice);

/// What there is to choose from. Where a stream has polarisations, these are its products.
std::vector<std::string> antenna_names(const Spec& spec);
std::vector<std::string> product_names(const Spec& spec);

}  // namespace fringe::detail
