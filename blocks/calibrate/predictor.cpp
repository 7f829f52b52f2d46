#include "blocks/calibrate/predictor.h"

#include <algorithm>

#include "core/stream/observation.h"
#include "fringe/labels.h"

namespace fringe::calibrate {
namespace {

// More are taken in several passes.
constexpr std::int64_t sources_per_pass = 128;

std::int64_t antennas_of(const Spec& stream) { return std::ssize(stream.telescope->antennas); }

}  // namespace

void Predictor::check(const std::vector<PointSource>& sources, const Spec& stream,
                      const Warn& warn) {
  if (sources.empty()) throw ConfigError("'sources' lists none");
  if (stream.phase_center) static_cast<void>(require_date(stream));
  for (const PointSource& source : sources) {
    if (source.direction.position) static_cast<void>(require_date(stream));
  }
  if (const std::string by = attribute(stream, label::phased_by); !by.empty()) {
    warn(concat("the data is phased by ", by,
                "; the model fits only if those correct nothing but the instrument"));
  }
}

std::int64_t Predictor::scratch_bytes(const Spec& stream) {
  return stream.size("channel") *
         (stream.size("baseline") + (sources_per_pass * antennas_of(stream))) *
         size_of(DType::cf32);
}

float Predictor::share_of(const Spec& stream, const std::string& product) {
  if (product.size() == 1) return product == "I" ? 1 : 0;
  if (product[0] != product[1]) return 0;
  return attribute(stream, label::pol_convention) == "sum" ? 0.5F : 1;
}

Predictor::Predictor(Executor& executor, const Spec& stream)
    : executor_(executor),
      baselines_(executor, stream.size("baseline")),
      frequencies_hz_(executor, stream.size("channel")),
      sources_(executor, sources_per_pass),
      model_(executor, stream.size("channel") * stream.size("baseline")) {
  follow(stream);
}

void Predictor::follow(const Spec& stream) {
  if (antennas_of(stream) != positions_s_.size()) {
    executor_.synchronize();
    positions_s_ = {executor_, antennas_of(stream)};
    arrivals_ = {executor_, stream.size("channel") * sources_per_pass * antennas_of(stream)};
  }
  std::vector<Vector3> positions_s;
  for (const Antenna& antenna : stream.telescope->antennas) {
    for (double& part : positions_s.emplace_back(antenna.enu_m)) part /= speed_of_light_m_s;
  }
  positions_s_.upload(executor_, positions_s);
  frequencies_hz_.upload(executor_, stream.band->frequencies_hz);
  if (sent_baselines_ != stream.baselines)
    baselines_.upload(executor_, sent_baselines_ = stream.baselines);
}

const Cf* Predictor::predict(const std::vector<PointSource>& sources, const Spec& stream,
                             std::int64_t frame, const Warn& warn) {
  const Time time = stream.clock ? stream.clock->middle_of(frame) : Time{};
  std::vector<SkyPosition> positions;
  if (stream.phase_center) positions.push_back(*stream.phase_center);
  for (const PointSource& source : sources) {
    if (source.direction.position) positions.push_back(*source.direction.position);
  }
  const std::vector<Vector3> directions = directions_at(*stream.telescope, positions, time);
  auto next = directions.begin();
  const Vector3 centre = stream.phase_center ? *next++ : Vector3{};

  std::vector<ModelSource> risen;
  for (const PointSource& source : sources) {
    const Vector3 toward = source.direction.position ? *next++ : source.direction.enu;
    const auto unknown =
        source.direction.position ? beyond_table(*source.direction.position, time) : std::nullopt;
    if (unknown) warn(*unknown + ". That source is left out");
    if (toward[2] < 0 || unknown) continue;
    risen.push_back({{toward[0] - centre[0], toward[1] - centre[1], toward[2] - centre[2]},
                     static_cast<float>(source.flux),
                     static_cast<float>(source.spectral_index),
                     static_cast<float>(source.reference_hz)});
  }
  if (risen.empty()) {
    warn("all of its sources are below the horizon, for some or all of the run");
    executor_.zero(model_.data(), model_.bytes());
  }

  const auto antennas = static_cast<int>(positions_s_.size());
  const bool on_gpu = executor_.device().is_gpu();
  const Arrivals arrivals{arrivals_.data(), sources_per_pass * antennas, on_gpu ? antennas : 1,
                          on_gpu ? 1 : int{sources_per_pass}};
  for (std::int64_t first = 0; first < std::ssize(risen); first += sources_per_pass) {
    const std::int64_t count = std::min(sources_per_pass, std::ssize(risen) - first);
    sources_.upload(executor_, std::span(risen).subspan(first, count));
    for_each(executor_, {frequencies_hz_.size(), count, antennas},
             FindArrivals{arrivals, sources_.data(), positions_s_.data(), frequencies_hz_.data()});
    for_each(executor_, {frequencies_hz_.size(), 1, baselines_.size()},
             SumSources{arrivals, static_cast<int>(count), baselines_.data(), baselines_.size(),
                        first > 0, model_.data()});
  }
  return model_.data();
}

}  // namespace fringe::calibrate
