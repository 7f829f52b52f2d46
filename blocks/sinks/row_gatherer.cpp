#include "blocks/sinks/row_gatherer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace fringe {
namespace {

// Moves `width` products at once. Taking a few channels at a time keeps both reads and writes in
// runs.
template <int width>
void transpose(const VisibilityLayout layout, const int* order, const cf32* from, std::int64_t rows,
               cf32* to) {
  constexpr std::int64_t tile_channels = 16;
  std::array<std::int64_t, width> offsets{};
  for (int n = 0; n < width; ++n) offsets[n] = order[n] * layout.sample.product;
  for (std::int64_t left = 0; left < layout.channels; left += tile_channels) {
    const std::int64_t right = std::min(left + tile_channels, layout.channels);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t channel = left; channel < right; ++channel) {
        const cf32* source = from + layout.sample.at(channel, row, 0);
        cf32* target = to + (((row * layout.channels) + channel) * layout.products);
        for (int n = 0; n < width; ++n) std::memcpy(target + n, source + offsets[n], sizeof(cf32));
      }
    }
  }
}

// Fills `size` values with copies of the first `known`.
template <class T>
void repeat(T* values, std::int64_t known, std::int64_t size) {
  for (; known < size; known *= 2)
    std::copy_n(values, std::min(known, size - known), values + known);
}

template <class T>
void grow(std::vector<T>& values, std::int64_t size) {
  if (ssize(values) < size) values.resize(size);
}

void flag_non_finite(Rows& rows, std::int64_t size, RowGatherer::Scratch& scratch) {
  // On the bits, so that the usual case is one pass of vector instructions.
  constexpr std::uint32_t exponent = 0x7F80'0000;
  std::uint32_t any = 0;
  for (const float part : std::span(reinterpret_cast<const float*>(rows.visibilities), 2 * size)) {
    any |= static_cast<std::uint32_t>((std::bit_cast<std::uint32_t>(part) & exponent) == exponent);
  }
  if (any == 0) return;
  if (rows.flags == nullptr) scratch.flags.assign(size, 0);
  rows.flags = scratch.flags.data();
  for (std::int64_t n = 0; n < size; ++n) {
    const cf32 value = rows.visibilities[n];
    if (scratch.flags[n] != 0 || (std::isfinite(value.real()) && std::isfinite(value.imag())))
      continue;
    scratch.flags[n] = 1;
    ++scratch.non_finite;
  }
}

}  // namespace

RowGatherer::RowGatherer(const Spec& spec)
    : layout_(VisibilityLayout::of(spec)),
      baselines_(spec.baselines),
      order_(product_order(spec.products)),
      table_flags_(table_flags(spec)),
      has_table_flags_(std::ranges::count(table_flags_, 1) > 0) {
  for (int place = 0; place < ssize(order_); ++place) {
    const std::string& product = spec.products[order_[place]];
    if (product.front() == product.back()) real_in_autos_.push_back(place);
  }
}

void RowGatherer::gather_samples(const cf32* frame, std::int64_t first, std::int64_t count,
                                 cf32* rows) const {
  const std::int64_t products = layout_.products;
  const std::int64_t row_size = layout_.channels * products;
  const cf32* start = frame + (first * layout_.sample.baseline);
  if (products == 4) {
    transpose<4>(layout_, order_.data(), start, count, rows);
  } else {
    for (std::int64_t product = 0; product < products; ++product) {
      transpose<1>(layout_, &order_[product], start, count, rows + product);
    }
  }
  if (layout_.imaginary_sign < 0) {
    for (cf32& value : std::span(rows, count * row_size)) value = std::conj(value);
  }
  for (std::int64_t row = 0; row < count; ++row) {
    if (baselines_[first + row].first != baselines_[first + row].second) continue;
    for (std::int64_t at = row * row_size; at < (row + 1) * row_size; at += products) {
      for (const int product : real_in_autos_) rows[at + product].imag(0);
    }
  }
}

// Each array stays null unless it differs from what the file holds unwritten.
void RowGatherer::gather_weights(const Weights& weights, Rows& rows, Scratch& scratch) const {
  if (weights.complete() && !has_table_flags_) return;
  const std::int64_t products = layout_.products;
  const std::int64_t row_size = layout_.channels * products;
  const std::int64_t distinct =
      weights.complete() || layout_.cell.channel == 0 ? 1 : layout_.channels;
  grow(scratch.flags, rows.count * row_size);
  grow(scratch.nsamples, rows.count * row_size);
  bool any_flag = false;
  bool any_fraction = false;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::int64_t frame = (rows.first + row) / layout_.baselines;
    const std::int64_t baseline = (rows.first + row) % layout_.baselines;
    const float whole = 1;
    const float* cells =
        weights.complete() ? &whole
                           : weights.data + ((frame + weights.phase) / weights.run * weights.cells);
    const VisibilityLayout::Strides strides =
        weights.complete() ? VisibilityLayout::Strides{} : layout_.cell;
    std::int8_t* flags = &scratch.flags[row * row_size];
    float* nsamples = &scratch.nsamples[row * row_size];
    for (std::int64_t product = 0; product < products; ++product) {
      const bool listed = table_flags_[(baseline * products) + order_[product]] != 0;
      const float* first = cells + strides.at(0, baseline, order_[product]);
      for (std::int64_t channel = 0; channel < distinct; ++channel) {
        const float weight = first[channel * strides.channel];
        const bool flagged = listed || !(weight > 0);
        flags[(channel * products) + product] = flagged;
        nsamples[(channel * products) + product] = std::abs(weight);
        any_flag |= flagged;
        any_fraction |= std::abs(weight) != 1;
      }
    }
    repeat(flags, distinct * products, row_size);
    repeat(nsamples, distinct * products, row_size);
  }
  if (any_flag) rows.flags = scratch.flags.data();
  if (any_fraction) rows.nsamples = scratch.nsamples.data();
}

Rows RowGatherer::gather(const cf32* frames, const Weights& weights, std::int64_t first,
                         std::int64_t count, Scratch& scratch) const {
  const std::int64_t row_size = layout_.channels * layout_.products;
  grow(scratch.visibilities, count * row_size);
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t baseline = (first + done) % layout_.baselines;
    const std::int64_t rows = std::min(count - done, layout_.baselines - baseline);
    gather_samples(frames + ((first + done) / layout_.baselines * layout_.elements()), baseline,
                   rows, scratch.visibilities.data() + (done * row_size));
    done += rows;
  }
  Rows rows{first, count, scratch.visibilities.data()};
  gather_weights(weights, rows, scratch);
  flag_non_finite(rows, count * row_size, scratch);
  return rows;
}

}  // namespace fringe
