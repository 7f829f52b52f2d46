#include "pipelines/run/probe.h"

#include <cmath>

#include "fringe/finding.h"

namespace fringe::detail {

void FrameProbe::prepare(const Executor& executor) {
  const bool on_gpu = executor.device().is_gpu();
  const Space space = on_gpu ? Space::pinned : Space::host;
  points_on_device_ = {executor, std::span<const FramePlace>(points_)};
  weights_ = {space, lines_ * std::ssize(points_)};
  samples_ = {space, weights_.size() * size_of(type_)};
  if (on_gpu) arrived_ = gpu::create_event(false);
}

void FrameProbe::take(const OutputState& output, const std::shared_ptr<const Spec>& spec,
                      Executor& executor) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || taken_ || starts_.empty()) return;
  const std::int64_t last = output.produced - 1;
  const float* weights =
      output.weighted ? &output.weights[last / spec->validity->run * spec->cells()] : nullptr;
  PickElements work{output.span.data + spec->bytes(last),
                    weights,
                    static_cast<int>(size_of(type_)),
                    {},
                    points_on_device_.data(),
                    std::ssize(points_),
                    samples_.data(),
                    weights_.data()};
  std::ranges::copy(starts_, work.starts);
  for_each(executor, {1, std::ssize(starts_), work.count}, work);
  if (arrived_) gpu::record(arrived_, executor.stream());
  taken_ = {spec, std::nullopt, starts_};
  if (spec->clock) taken_->time = output.spec.clock->time_of(output.span.first_frame + last);
}

void FrameProbe::aim(const std::vector<FramePlace>& starts) {
  const std::scoped_lock lock(mutex_);
  starts_ = starts;
}

const FrameProbe::Sample& FrameProbe::look() {
  const std::scoped_lock lock(mutex_);
  if (!taken_ || (arrived_ && !gpu::is_done(arrived_))) return sample_;
  sample_ = *std::exchange(taken_, std::nullopt);
  sample_.values.assign(sample_.starts.size() * points_.size(), NAN);
  for (std::int64_t i = 0; i < std::ssize(sample_.values); ++i) {
    // Whoever mends an antenna that a loop has dropped needs to see it.
    if (unsuspended(weights_.data()[i]) > 0)
      sample_.values[i] = load_element(type_, samples_.data() + (i * size_of(type_)));
  }
  return sample_;
}

void RecordProbe::take(const OutputState& output, const std::shared_ptr<const Spec>& spec,
                       Executor& /*executor*/) {
  const std::int64_t columns = spec->elements();
  const auto* end = reinterpret_cast<const double*>(output.span.data) + (output.produced * columns);
  const std::scoped_lock lock(mutex_);
  std::deque<double>& kept = sample_.values;
  if (sample_.spec && sample_.spec != spec &&
      sample_.spec->records->columns != spec->records->columns)
    kept.clear();
  sample_.spec = spec;
  sample_.total += output.produced;
  kept.insert(kept.end(), end - (std::min(output.produced, most_records) * columns), end);
  kept.erase(kept.begin(), kept.end() - std::min(std::ssize(kept), most_records * columns));
}

RecordProbe::Sample RecordProbe::look() {
  const std::scoped_lock lock(mutex_);
  return sample_;
}

}  // namespace fringe::detail
