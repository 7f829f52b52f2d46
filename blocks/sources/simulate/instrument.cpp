#include "blocks/sources/simulate/instrument.h"

#include <limits>
#include <numbers>
#include <span>

namespace fringe {
namespace simulate {
namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

std::int64_t antenna_of(const Value& name, const Spec& spec) {
  std::vector<std::string> names;
  std::vector<std::string> numbers;
  const bool listed = spec.telescope && !spec.telescope->antennas.empty();
  for (std::int64_t place = 0; place < spec.size("antenna"); ++place) {
    numbers.push_back(concat(listed ? spec.telescope->antennas[place].number : place));
    names.push_back(listed ? spec.telescope->antennas[place].name : numbers.back());
  }
  for (const std::vector<std::string>* list : {&names, &numbers}) {
    if (const auto found = std::ranges::find(*list, name.text()); found != list->end())
      return found - list->begin();
  }
  name.fail("there is no antenna '", name.text(), "'; ", suggest(name.text(), names));
}

void give_gain(Receiver& receiver, const GainParams& gains, std::uint64_t key, double rate_hz) {
  const auto draw = [&](int which) {
    return (static_cast<double>(random_bits(key, which) >> 11) * 0x1p-52) - 1;
  };
  receiver.gain = receiver.noise_gain = static_cast<float>(1 + (*gains.amplitude * draw(0)));
  receiver.turns = gains.phase->rad * draw(1) / (2 * std::numbers::pi);
  receiver.delay_s += gains.delay->s * draw(2);
  receiver.turns_per_frame = gains.drift->rad * draw(3) / (2 * std::numbers::pi) / rate_hz;
}

// The feed sees a wave's position angle as that much smaller.
void rotate(Receiver& receiver, const Telescope& telescope, double angle_rad) {
  const double own_rad = receiver.feed == 0 ? angle_rad : -angle_rad;
  if (telescope.feeds == Feeds::rl) {
    receiver.turns -= own_rad / (2 * std::numbers::pi);
    return;
  }
  const bool x_is_north = telescope.x_orientation == XOrientation::north;
  receiver.direct = static_cast<float>(std::cos(own_rad));
  receiver.crossed = static_cast<float>(std::sin(x_is_north ? own_rad : -own_rad));
}

}  // namespace

Instrument::Instrument(const Spec& spec, const GainParams* gains, const std::vector<Fault>& faults,
                       std::uint64_t seed)
    : pols_(spec.size("pol")), is_plain_(gains == nullptr && faults.empty()) {
  const bool listed = spec.telescope && !spec.telescope->antennas.empty();
  const double rate_hz = spec.clock->rate.value();
  if (gains != nullptr)
    gains->amplitude.require(*gains->amplitude >= 0 && *gains->amplitude < 1,
                             "must be from 0 to under 1");
  sound_.resize(spec.size("antenna") * pols_);
  for (std::int64_t input = 0; input < ssize(sound_); ++input) {
    Receiver& receiver = sound_[input];
    receiver.feed = static_cast<int>(input % pols_);
    if (listed) {
      const Antenna& antenna = spec.telescope->antennas.at(input / pols_);
      for (int i = 0; i < 3; ++i) receiver.position_s[i] = antenna.enu_m[i] / speed_of_light_m_s;
      receiver.delay_s = antenna.delay_s[input % pols_];
      receiver.delay_per_frame_s = antenna.clock_rate / rate_hz;
      if (antenna.swapped && receiver.feed == 1)
        spells_.push_back({Fault::Kind::swapped, input / pols_, 0, never});
    }
    if (gains != nullptr)
      give_gain(receiver, *gains, random_bits(random_bits(seed, 2), input), rate_hz);
    if (listed && pols_ == 2)
      rotate(receiver, *spec.telescope, spec.telescope->antennas[input / 2].rotation_rad);
  }
  for (const Fault& fault : faults) {
    if (fault.kind == Fault::Kind::swapped && pols_ != 2)
      fault.antenna.fail("a swap needs two polarisations");
    spells_.push_back({fault.kind,
                       fault.kind == Fault::Kind::outage ? 0 : antenna_of(fault.antenna, spec),
                       fault.from.frames(spec), fault.until ? fault.until->frames(spec) : never});
    if (spells_.back().until <= spells_.back().from)
      throw ConfigError("a fault's 'until' must come after its 'from'");
  }
}

bool Instrument::mixes_feeds() const {
  return std::ranges::any_of(sound_, [](const Receiver& each) { return each.crossed != 0; });
}

bool Instrument::has_outages() const {
  return std::ranges::count(spells_, Fault::Kind::outage, &Spell::kind) > 0;
}

bool Instrument::is_out(std::int64_t frame) const {
  return std::ranges::any_of(spells_, [&](const Spell& spell) {
    return spell.kind == Fault::Kind::outage && spell.from <= frame && frame < spell.until;
  });
}

std::int64_t Instrument::next_change(std::int64_t frame) const {
  std::int64_t next = never;
  for (const Spell& spell : spells_) {
    for (const std::int64_t edge : {spell.from, spell.until}) {
      if (edge > frame) next = std::min(next, edge);
    }
  }
  return next;
}

std::vector<Receiver> Instrument::receivers(std::int64_t frame, float louder) const {
  std::vector<Receiver> receivers = sound_;
  for (const auto& [kind, antenna, from, until] : spells_) {
    if (frame < from || frame >= until || kind == Fault::Kind::outage) continue;
    const std::span<Receiver> own = std::span(receivers).subspan(antenna * pols_, pols_);
    if (kind == Fault::Kind::swapped) {
      if (own[0].feed == 0) std::swap(own[0], own[1]);
      continue;
    }
    for (Receiver& receiver : own) {
      receiver.noise_gain = kind == Fault::Kind::dead ? 0 : receiver.gain * louder;
      receiver.gain = 0;
    }
  }
  return receivers;
}

}  // namespace simulate

simulate::Fault ValueType<simulate::Fault>::parse(const Value& value) {
  static const std::vector<std::string> kinds{"dead", "incoherent", "swapped", "outage"};
  value.allow_keys({"kind", "antenna", "from", "until"});
  const Value& word = value.at("kind");
  const auto kind = std::ranges::find(kinds, word.text());
  if (kind == kinds.end())
    word.fail("unknown fault '", word.text(), "'; ", suggest(word.text(), kinds));
  simulate::Fault fault{static_cast<simulate::Fault::Kind>(kind - kinds.begin())};
  if (fault.kind != simulate::Fault::Kind::outage) {
    fault.antenna = value.at("antenna");
  } else if (value.find("antenna") != nullptr) {
    value.fail("an outage is of all antennas; for one, use 'dead'");
  }
  if (const Value* from = value.find("from")) fault.from = fringe::parse<Duration>(*from);
  if (const Value* until = value.find("until")) fault.until = fringe::parse<Duration>(*until);
  return fault;
}

}  // namespace fringe
