// What the simulated antennas do to their signals: their gains, and the faults that they have.
#pragma once

#include <vector>

#include "blocks/sources/simulate/scene.h"
#include "fringe/param.h"
#include "fringe/spec.h"

namespace fringe::simulate {

/// Each input gets its own, at random, evenly within these limits of either sign.
struct GainParams {
  ParamSet* owner;
  Param<double> amplitude{owner, "amplitude", "How far a gain's size may be from 1", 0.2};
  Param<Angle> phase{owner, "phase", "The largest phase", Angle{3.141592653589793}};
  Param<Seconds> delay{
      owner, "delay", "The largest delay that the antenna table does not know of", {}};
  Param<Angle> drift{owner, "drift", "The most that a phase turns in a second", {}};
};

struct Fault {
  enum class Kind : std::uint8_t {
    dead,        ///< The antenna gives zeros.
    incoherent,  ///< It gives as much power as ever, but all of it is noise.
    swapped,     ///< Its polarisations change places.
    outage,      ///< All data is missing.
  };

  Kind kind = Kind::dead;
  Value antenna;
  Duration from = {};
  std::optional<Duration> until = {};
};

class Instrument {
 public:
  Instrument() = default;
  /// `gains` may be null. Throws ConfigError for a fault that does not fit the stream.
  Instrument(const Spec& spec, const GainParams* gains, const std::vector<Fault>& faults,
             std::uint64_t seed);

  /// Whether all inputs are perfect, for ever.
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  [[nodiscard]] bool mixes_feeds() const;
  [[nodiscard]] bool has_outages() const;
  [[nodiscard]] bool is_out(std::int64_t frame) const;
  /// The first frame after this one at which a fault begins or ends.
  [[nodiscard]] std::int64_t next_change(std::int64_t frame) const;
  /// [antenna][pol]. An incoherent antenna's noise is `louder` by that factor.
  [[nodiscard]] std::vector<Receiver> receivers(std::int64_t frame, float louder) const;

 private:
  struct Spell {
    Fault::Kind kind;
    std::int64_t antenna;
    std::int64_t from;
    std::int64_t until;
  };

  std::int64_t pols_ = 1;
  bool is_plain_ = true;
  std::vector<Receiver> sound_;
  std::vector<Spell> spells_;
};

}  // namespace fringe::simulate

template <>
struct fringe::ValueType<fringe::simulate::Fault> {
  static std::string name() {
    return "{kind: dead | incoherent | swapped | outage, antenna, from, until}";
  }
  static simulate::Fault parse(const Value& value);
};
