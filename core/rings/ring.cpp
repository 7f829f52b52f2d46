#include "core/rings/ring.h"

#include <algorithm>
#include <numeric>

namespace fringe::detail {

std::int64_t alignment_of(const Spec& spec) {
  return std::lcm(spec.quantum(), spec.validity ? spec.validity->run : 1);
}

RingSize RingSize::of(const Spec& spec, Space space, std::int64_t frames, std::int64_t period) {
  const std::int64_t granule = RingMemory::granule(space);
  const std::int64_t quantum = spec.quantum();
  RingSize size{.space = space, .sample_bytes = round_up(spec.bytes(frames), granule)};
  bool periodic = false;
  if (period > 0) {
    const std::int64_t period_bytes = spec.bytes(std::lcm(period, quantum));
    const std::int64_t periods = granule / std::gcd(granule, period_bytes);
    const std::int64_t affordable = std::max(4 * size.sample_bytes, std::int64_t{2} << 30);
    periodic = period_bytes <= affordable / periods;
    if (periodic) size.sample_bytes = round_up(size.sample_bytes, periods * period_bytes);
  }
  size.frames = size.sample_bytes / spec.bytes(quantum) * quantum;
  if (periodic) size.period = size.frames;
  if (spec.validity) {
    // Weights can outweigh their samples, so the room that rounding gave is not passed on to them.
    if (!periodic) size.frames = round_up(frames, quantum);
    const std::int64_t runs = (size.frames / spec.validity->run) + 3;
    size.weight_bytes = round_up(runs * spec.cells() * std::int64_t{sizeof(float)}, granule);
  }
  return size;
}

Ring::Ring(const Spec& spec, const RingSize& size, const Loan& loan)
    : size_(size),
      loan_(loan),
      quantum_(spec.quantum()),
      quantum_bytes_(spec.bytes(quantum_)),
      alignment_(alignment_of(spec)),
      run_(spec.validity ? spec.validity->run : 1),
      cells_(spec.cells()),
      samples_(loan.lender == nullptr ? RingMemory(size.space, size.sample_bytes) : RingMemory()),
      weights_(cells_ > 0 ? RingMemory(size.space, size.weight_bytes) : RingMemory()) {}

Ring::Link& Ring::add_reader(Signal& signal, bool only_holds) {
  Link& link = links_.emplace_back(signal);
  link.only_holds = only_holds;
  if (!only_holds) listeners_.push_back(&signal);
  return link;
}

bool Ring::open_to(Device peer) {
  const bool samples =
      loan_.lender != nullptr ? loan_.lender->open_to(peer) : samples_.open_to(peer);
  return samples && (cells_ == 0 || weights_.open_to(peer));
}

std::int64_t Ring::tail() const {
  std::int64_t slowest = gone;
  for (const Link& link : links_) slowest = std::min(slowest, link.tail.load());
  return slowest;
}

void Ring::post(const Mark& mark) {
  for (Link& link : links_) {
    if (link.only_holds || link.tail.load() == gone) continue;
    {
      const std::scoped_lock lock(link.mutex);
      link.marks.push_back(mark);
      link.has_marks = true;
    }
    link.signal.notify();
  }
}

}  // namespace fringe::detail
