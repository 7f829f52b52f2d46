#include "blocks/flagging/sieve.h"

#include <bit>

#include "blocks/flagging/gain_steps.h"
#include "blocks/flagging/margins.h"
#include "blocks/flagging/noise.h"
#include "blocks/flagging/outliers.h"
#include "blocks/flagging/residuals.h"
#include "blocks/flagging/roughness.h"
#include "blocks/kit/simd.h"

namespace fringe::flagging {
namespace {

constexpr int smallest_box = 8;

/// A GPU searches all baselines at once, and the CPU one for each thread.
std::int64_t scratch_slots(const Planes& planes, Device device, int threads) {
  return device.is_gpu() ? planes.bundles() : std::min(threads, planes.baselines);
}

template <class Work>
FRINGE_VECTORISED void run_on_plane(const Plane plane, int times, int columns, const Work work) {
  for (int time = 0; time < times; ++time) {
    for (int column = 0; column < columns; ++column) work(plane, time, column);
  }
}

template <Quantity From, class Run>
void find_noise(const Run& run, const PlaneShape& of) {
  run(1, ceil_div(of.channels, strip_width(of.seen)), FindNoise<From>{});
  run(ceil_div(of.frames, strip_width(of.channels)), 1, FindGains<From>{});
  run(1, 1, FindFactors{From});
}

/// The passes of one window's search, in their order.
template <class Run>
class Search {
 public:
  Search(const Run& run, const PlaneShape& of, const Sieve::Size& size, float threshold)
      : run_(run), of_(of), size_(size), threshold_(threshold) {}

  void all() {
    // In a short window most of the work is on earlier frames, so there are fewer sizes.
    in_boxes<Quantity::amplitude>(smallest_box, size_.window >= 16 ? 2 : 4);
    if (size_.input == Sieve::Input::baselines && of_.channels >= Eight::size) {
      in_residuals();
      in_boxes<Quantity::scatter>(2 * smallest_box, 4);
    }
    run_(of_.frames, of_.channels, FillGaps{next_pass()});
    run_(of_.frames, of_.channels, FlagSkirts{next_pass()});
  }

 private:
  // The ripple is found again whenever the residuals or the marks have changed.
  void in_residuals() {
    run_(of_.frames, ceil_div(of_.channels, FindResiduals::run), FindResiduals{});
    run_(1, of_.channels, FindRipple{});
    run_(of_.frames, std::max(1, of_.channels / Whiten::run), Whiten{});
    run_(1, of_.channels, FindRipple{.only_if_bright = true});
    find_noise<Quantity::scatter>(run_, of_);
    run_(of_.frames, of_.channels, DropUnsure{});
    run_(1, of_.channels, FindRipple{});
    run_(of_.frames, of_.channels, WeighSamples{});
    run_(of_.frames, of_.channels, JudgeSamples{threshold_, next_pass()});
    run_(1, of_.channels, FindRipple{.only_if_bright = true});
  }

  // Narrow and broad boxes take turns as they grow, until one holds all frames or the whole band.
  template <Quantity Of>
  void in_boxes(int size, int growth) {
    const int frames = of_.past + of_.frames;
    const int longest = std::min(std::max(size_.window, smallest_box), (2 * frames) - 1);
    // A box needs three neighbours.
    const bool has_channels = of_.channels > 3;
    bool whole_band = frames <= 3;
    for (bool all_frames = !has_channels; !all_frames || !whole_band; size *= growth) {
      const Mark narrow = next_pass();
      const Mark broad = next_pass();
      if (!all_frames) average_and_judge<Of>({of_, Of, Boxes::Shape::narrow, size}, narrow);
      if (!whole_band)
        average_and_judge<Of>({of_, Of, Boxes::Shape::broad, std::min(size, of_.channels)}, broad);
      all_frames |= size * growth > longest;
      whole_band |= size >= of_.channels;
    }
    if constexpr (Of == Quantity::amplitude) run_(1, of_.channels, FollowSurges{});
    if (!has_channels) return;
    run_(1, of_.channels, Remember<Of>{static_cast<float>(std::max(long_ago, 4 * size_.window))});
    judge({of_, Of, Boxes::Shape::narrow, 2 * size_.window}, next_pass());
  }

  template <Quantity Of>
  void average_and_judge(const Boxes& boxes, Mark pass) {
    run_(boxes.times, boxes.channels, AverageBoxes<Of>{boxes});
    judge(boxes, pass);
  }

  void judge(const Boxes& boxes, Mark pass) {
    run_(1, boxes.groups(), FindRoughness{boxes});
    // Boxes of the whole band do not overlap, and so have fewer chances.
    const float whole_band =
        boxes.quantity == Quantity::scatter && boxes.times > 24 ? 0.85F : 0.92F;
    const float threshold = (boxes.is_broad() && boxes.channels == 1 ? whole_band : 1) * threshold_;
    run_(boxes.times - boxes.lead, boxes.channels,
         JudgeBoxes{boxes, threshold, size_.input == Sieve::Input::baselines, pass});
  }

  Mark next_pass() { return static_cast<Mark>(++passes_); }

  const Run& run_;
  const PlaneShape& of_;
  const Sieve::Size& size_;
  float threshold_;
  int passes_ = 0;
};

}  // namespace

Planes Sieve::Size::planes(Device device) const {
  const int bundle = device.is_gpu() ? std::min<int>(32, std::bit_ceil<unsigned>(baselines)) : 1;
  // Rows and baselines are an odd number of cache lines apart, so that they use all of a cache.
  const int pitch = device.is_gpu() ? channels : static_cast<int>(round_up(channels, 8)) + 4;
  PlaneShape shape{.rows = rows(),
                   .channels = channels,
                   .pitch = pitch,
                   .bundle = bundle,
                   .finest_share = input == Input::means ? 0.004F : 0.002F};
  std::int64_t bytes = 0;
  const auto place = [&]<class T>(Array<T>& array, std::int64_t count) {
    array.start = bytes;
    bytes += round_up(count * bundle * std::int64_t{sizeof(T)}, 128);
  };
  const auto bundle_bytes = [&] { return std::exchange(bytes, 0) + (device.is_gpu() ? 0 : 64); };
  const std::int64_t samples = std::int64_t{rows()} * pitch;
  place(shape.amplitudes, samples);
  place(shape.residuals, samples);
  place(shape.marks, samples);
  place(shape.fullest, channels);
  place(shape.levels, channels);
  place(shape.flickers, channels);
  place(shape.ripples, channels);
  place(shape.noises, channels);
  place(shape.past_noises, 2 * std::int64_t{channels});
  place(shape.gains, window);
  place(shape.memories, 2 * std::int64_t{channels});
  place(shape.remembered, 2 * std::int64_t{channels});
  place(shape.calm, channels);
  place(shape.surge_frames, channels);
  place(shape.factors, 2);
  place(shape.noise_share, 1);
  const std::int64_t kept_bytes = bundle_bytes();

  // The smallest boxes are the most.
  PlaneShape full = shape;
  full.frames = window;
  full.past = rows() - window;
  const Boxes narrow(full, Quantity::amplitude, Boxes::Shape::narrow, smallest_box);
  const Boxes broad(full, Quantity::amplitude, Boxes::Shape::broad, smallest_box);
  const int boxes = std::max(narrow.at(narrow.times, 0), broad.at(broad.times, 0));
  place(shape.summaries, rows());
  place(shape.means, boxes);
  place(shape.fills, boxes);
  place(shape.roughness, Boxes::most_groups);
  place(shape.evidence, std::int64_t{window} * channels);
  return {shape, baselines, nullptr, nullptr, kept_bytes, bundle_bytes()};
}

std::int64_t Sieve::Size::bytes(Device device) const {
  const Planes all = planes(device);
  return (all.bundles() * all.kept_bytes) +
         (scratch_slots(all, device, available_cores()) * all.scratch_bytes);
}

Sieve::Sieve(Executor& executor, Size size)
    : executor_(executor),
      size_(size),
      planes_(size.planes(executor.device())),
      kept_(executor, planes_.bundles() * planes_.kept_bytes),
      scratch_(executor, scratch_slots(planes_, executor.device(), executor.threads()) *
                             planes_.scratch_bytes) {
  planes_.kept = kept_.data();
  planes_.scratch = scratch_.data();
}

const Planes& Sieve::next(int frames) {
  PlaneShape& shape = planes_.shape;
  shape.first_row = (shape.first_row + shape.frames) % shape.rows;
  shape.past = std::min(shape.past + shape.frames, shape.rows - size_.window);
  shape.frames = frames;
  shape.seen = std::min(shape.seen + frames, long_ago);
  return planes_;
}

template <class Passes>
void Sieve::on_all(const Passes& passes) {
  if constexpr (with_cuda) {
    if (executor_.device().is_gpu()) {
      return passes([&]<class Work>(int times, int columns, const Work& work) {
        launch_for_each(executor_.stream(),
                        {planes_.bundles(), std::int64_t{times} * columns, planes_.shape.bundle},
                        OnPlanes<Work>{planes_, columns, work});
      });
    }
  }
  const bool few = planes_.baselines <= executor_.threads();
  executor_.parallel_for(planes_.baselines, [&](std::int64_t baseline, int thread) {
    const Plane plane = planes_.in_bundle(baseline, 0, few ? baseline : thread);
    passes([&](int times, int columns, const auto& work) {
      run_on_plane(plane, times, columns, work);
    });
  });
}

void Sieve::undo_gain_steps() {
  const PlaneShape& of = planes_.shape;
  on_all([&](const auto& run) {
    run(1, of.channels, FindLevels{});
    run(of.lead() + of.frames, 1, SummariseFrames{});
    run(1, 1, FindGainSteps{});
    run(1, of.channels, UndoGainSteps{});
  });
}

void Sieve::measure() {
  const PlaneShape& of = planes_.shape;
  on_all([&](const auto& run) {
    run(1, of.channels, FindLevels{});
    run(1, of.channels, FindFlicker{});
    find_noise<Quantity::amplitude>(run, of);
  });
}

void Sieve::search(float threshold) {
  on_all(
      [&]<class Run>(const Run& run) { Search<Run>{run, planes_.shape, size_, threshold}.all(); });
}

}  // namespace fringe::flagging
