// The GPU filter bank for the sizes and types that no fused kernel takes. Each stream's samples
// come in from gather.cu, and finished spectra go out.
//
// The work is cut into items of 32 spectra of one stream, and a group of items goes together
// through three kernels: the filter, with a thread for each column; cuFFT; and the finish, with a
// thread for each channel of a batch. Real samples go through a complex transform of half the
// length.
#include <algorithm>

#include "blocks/fengine/column_filter.cuh"
#include "blocks/fengine/filter_gpu.cuh"
#include "blocks/fengine/finish.cuh"
#include "blocks/kit/fft_engine.h"
#include "blocks/kit/gpu/register_fft.cuh"

namespace fringe::fengine {
namespace {

constexpr int threads = 256;
constexpr int lane_channels = 8;  // That neighbouring lanes take.

using Filter = ColumnFilter<std::int64_t>;

// The items that are between the filter and the finish at one time.
struct Group {
  Items items;
  int first;
  int size;
  int channels;
  float* data;  // [item][spectrum][2 * channels]
};

template <class Part>
__global__ void __launch_bounds__(threads, sheet_blocks_each(sizeof(Part)))
    filter_kernel(const std::byte* __restrict__ rows, std::int64_t row_bytes, const Filter filter,
                  const Group group) {
  const unsigned width = 2 * group.channels;
  const unsigned index = (blockIdx.x * threads) + threadIdx.x;
  const unsigned place = index / width;
  const unsigned column = index % width;
  if (place >= group.size) return;
  const Item item = group.items[group.first + place];
  const Part* row =
      reinterpret_cast<const Part*>(rows + (item.stream * row_bytes)) + (item.first * filter.width);
  filter.run(row, column, 2, group.data + (place * filter.width * item_spectra) + column,
             filter.width, batch_frames * filter.width);
}

// What one thread finishes. Neighbouring lanes write neighbouring bytes: in a tile those are an
// item's two batches, and in a plain frame the inputs of one channel.
struct Share {
  unsigned place;
  unsigned batch;
  unsigned lane_group;
  unsigned lane;

  __device__ static Share of(unsigned index, unsigned places, unsigned lane_groups, bool tiled) {
    const unsigned rest = index / lane_channels;
    if (tiled)
      return {rest / 2 / lane_groups, index % 2, rest / 2 % lane_groups, index / 2 % lane_channels};
    return {rest % places, rest / places % 2, rest / places / 2, index % lane_channels};
  }

  // Lane groups come from the two ends of the band in turn, because with real samples each also
  // reads the other's bins. Negative if none is left.
  [[nodiscard]] __device__ int channel(int channels) const {
    const int from_end = (lane_group / 2 * lane_channels) + lane;
    const int upper = lane_group % 2;
    if (2 * from_end + upper >= channels) return -1;
    return upper == 1 ? channels - 1 - from_end : from_end;
  }
};

__host__ __device__ unsigned lane_groups_of(unsigned channels) {
  return 2 * ((channels + (2 * lane_channels) - 1) / (2 * lane_channels));
}

template <bool Real>
__global__ void __launch_bounds__(threads, 3)
    finish_kernel(const Group group, const __grid_constant__ Finish finish) {
  const int bins = group.channels;
  const Share share = Share::of((blockIdx.x * threads) + threadIdx.x, group.size,
                                lane_groups_of(bins), finish.tiled);
  const Item item = group.items[group.first + share.place];
  const int channel = share.channel(bins);
  const int skipped = share.batch * batch_frames;
  int clips = 0;
  if (share.place < group.size && channel >= 0 && skipped < item.count) {
    const Slot slot =
        finish.slot((item.stream / finish.inputs * bins) + channel, item.stream % finish.inputs);
    const Cf* spectra = reinterpret_cast<const Cf*>(group.data) +
                        (((std::size_t{share.place} * item_spectra) + skipped) * bins);
    const int bin = Real ? channel : (channel + bins - (bins / 2)) % bins;
    const int mirror = bin == 0 ? 0 : bins - bin;
    Cf root{};
    if (Real) sincospif(__fdividef(-bin, bins), &root.im, &root.re);
    const auto sample = [&](int j) {
      Cf value = (spectra + bin)[j * bins];
      if (Real) {
        Cf other = (spectra + mirror)[j * bins];
        untangle(value, other, root);
      }
      return value;
    };
    clips =
        finish_batch(finish, item.first + skipped, batch_size(skipped, item.count), slot, sample);
  }
  add_clips(finish, clips);
}

class CufftEngine : public FilterEngine {
 public:
  CufftEngine(Executor& executor, const FilterSetup& setup)
      : FilterEngine(setup, executor.device()),
        executor_(executor),
        filter_{nullptr, setup.width(), setup.bank.taps},
        gatherer_(executor, setup, chunk_, filter_.group()),
        weights_(executor, filter_.weight_table(setup)),
        group_size_(cufft_group_items(setup)),
        data_(executor, group_size_ * filter_.width * item_spectra),
        plan_(plan_cufft(executor, {.sizes = {setup.bank.channels},
                                    .batch = std::int64_t{group_size_} * item_spectra})) {
    filter_.weights = weights_.data();
  }

 private:
  void run_chunk(const Samples& samples, int spectra, const Finish& finish) override {
    gatherer_.run(samples, spectra, finish.shifts);
    const Items items{setup_.streams(), spectra, item_spectra, finish.tiled};
    for (int first = 0; first < items.size(); first += group_size_) {
      run_group({items, first, std::min(group_size_, items.size() - first), setup_.bank.channels,
                 data_.data()},
                finish);
    }
  }

  void run_group(const Group& group, const Finish& finish) const {
    const Stream stream = executor_.stream();
    with_part_type(setup_.bank.dtype, [&](auto part) {
      filter_kernel<decltype(part)>
          <<<ceil_div(group.size * filter_.width, threads), threads, 0, stream>>>(
              gatherer_.rows(), gatherer_.row_bytes(), filter_, group);
    });
    check_launch("the filter bank's filter");
    plan_(group.data, group.data, -1);
    const std::int64_t shares =
        std::int64_t{group.size} * 2 * lane_groups_of(group.channels) * lane_channels;
    const auto kernel = setup_.is_real() ? finish_kernel<true> : finish_kernel<false>;
    kernel<<<ceil_div(shares, threads), threads, 0, stream>>>(group, finish);
    check_launch("the filter bank's finish");
  }

  Executor& executor_;
  Filter filter_;
  Gatherer gatherer_;
  Buffer<float4> weights_;
  int group_size_;
  Buffer<float> data_;
  CufftPlan plan_;
};

}  // namespace

std::unique_ptr<FilterEngine> make_cufft_engine(Executor& executor, const FilterSetup& setup) {
  return std::make_unique<CufftEngine>(executor, setup);
}

}  // namespace fringe::fengine
