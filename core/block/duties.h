// The jobs for which the planner inserts a block of its own accord, or advises one in a message.
//
// The planner knows no block by name. A block that does one of these jobs says so beside its
// FRINGE_BLOCK, and the planner asks here which block that is.
#pragma once

#include <cstdint>
#include <string>

namespace fringe::detail {

enum class Duty : std::uint8_t {
  unpacks,       ///< Makes plain samples of packed ones.
  converts,      ///< Gives the element type that its key names.
  transposes,    ///< Gives the order of axes that its key lists.
  channelises,   ///< Makes complex spectra of voltages.
  shares,        ///< Keeps this rank's share of the axis that its key names.
  turns,         ///< Splits another axis between the ranks.
  gathers,       ///< Joins the ranks' shares.
  aligns_feeds,  ///< Undoes the swaps of the antenna table, and if its key says so the rotations.
};

struct OnDuty {
  const char* kind;
  const char* key = "";  ///< The parameter by which the planner says what it needs.
};

bool register_duty(Duty duty, OnDuty block) noexcept;
/// In a program without the built-in blocks, its kind names the library to link instead.
OnDuty on_duty(Duty duty);

}  // namespace fringe::detail

/// At namespace scope: a Duty, the block's name, and its key if the duty has one.
#define FRINGE_DUTY(duty, ...)                            \
  [[maybe_unused]] static const bool fringe_duty_##duty = \
      ::fringe::detail::register_duty(::fringe::detail::Duty::duty, {__VA_ARGS__})
