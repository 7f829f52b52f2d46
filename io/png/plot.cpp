#include "io/png/plot.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fringe/error.h"
#include "fringe/rational.h"

namespace fringe::png {
namespace {

using Range = std::array<double, 2>;

constexpr int usual_pixels = 512;
constexpr int most_pixels = 2048;
constexpr int tick_length = 5;
constexpr int label_room = 34;
constexpr int text_room = 18;
constexpr int dash_length = 4;
constexpr Colour jump_colour{220, 60, 60};

struct Tick {
  double place;      // From 0 to 1 along the axis.
  std::string text;  // None marks a jump of the coordinates.
};

std::string text_of(double value, int digits) {
  std::ostringstream text;
  text.precision(digits);
  text << value;
  return text.str();
}

// Round numbers within the range, each with its text: up to `most`, or one more.
std::vector<std::pair<double, std::string>> round_values(Range range, double most = 5.5) {
  const auto [low, high] = std::minmax(range[0], range[1]);
  if (!(high - low > 1e-9 * std::abs(high))) return {{low, concat(low)}};
  const double decade = std::pow(10, std::floor(std::log10((high - low) / most)));
  double step = decade;
  for (const double factor : {2, 5, 10}) step = (high - low) / step > most ? factor * decade : step;
  const int digits = std::max(4, 2 + static_cast<int>(std::log10(std::max(-low, high) / step)));
  std::vector<std::pair<double, std::string>> values;
  for (auto n = std::llround(std::ceil(low / step)); static_cast<double>(n) * step <= high; ++n) {
    const double value = static_cast<double>(n) * step;
    values.emplace_back(value, text_of(value, digits));
  }
  return values;
}

std::vector<Tick> ticks_over(Range range) {
  std::vector<Tick> ticks;
  for (const auto& [value, text] : round_values(range)) {
    ticks.push_back({(value - range[0]) / (range[1] - range[0]), text});
  }
  return ticks;
}

// The end of the stretch of cells from `first` whose coordinates rise or fall about evenly.
std::size_t end_of_stretch(const std::vector<double>& cells, std::size_t first) {
  const auto alike = [&](std::size_t n) {
    const double ratio = (cells[n + 1] - cells[n]) / (cells[n] - cells[n - 1]);
    return ratio > 0.6 && ratio < 1 / 0.6;
  };
  std::size_t last = first + 1;
  while (last + 1 < cells.size() && alike(last)) ++last;
  // Any two cells are even, so they count only if they are all that there is.
  const bool whole = cells.size() == 2 && first == 0 && cells[0] != cells[1];
  return last > first + 1 || whole ? last + 1 : first + 1;
}

// Cells are drawn equally wide, whatever gaps lie between their coordinates. So each even stretch
// gets ticks of its own, wherever the coordinates pass a round value.
std::vector<Tick> ticks_among(const std::vector<double>& cells) {
  const auto count = static_cast<double>(cells.size());
  std::vector<Tick> ticks;
  for (std::size_t first = 0, end = 0; first < cells.size(); first = end) {
    end = end_of_stretch(cells, first);
    const auto length = static_cast<double>(end - first);
    if (first > 0 && length > 1) ticks.push_back({static_cast<double>(first) / count, ""});
    const std::size_t before = ticks.size();
    const double most = std::max(1.5, 5.5 * length / count);
    const bool whole_numbers = length > 1 && std::abs(cells[first + 1] - cells[first]) == 1;
    for (const auto& [value, text] : round_values(
             {cells[first], cells[end - 1]}, whole_numbers ? std::min(most, length - 1) : most)) {
      for (std::size_t n = first; n + 1 < end; ++n) {
        const double part = (value - cells[n]) / (cells[n + 1] - cells[n]);
        if (!(part > -1e-6 && part < 1 + 1e-6)) continue;
        ticks.push_back({(static_cast<double>(n) + part + 0.5) / count, text});
        break;
      }
    }
    const std::size_t middle = (first + end) / 2;
    if (ticks.size() == before)
      ticks.push_back({(static_cast<double>(middle) + 0.5) / count, text_of(cells[middle], 8)});
  }
  std::ranges::stable_sort(ticks, {}, &Tick::place);
  return ticks;
}

int widest(const std::vector<Tick>& ticks) {
  int width = 0;
  for (const Tick& tick : ticks) width = std::max(width, Canvas::width_of(tick.text));
  return width;
}

// Never empty, so that a constant lands in the middle.
Range range_of(const Plot& plot) {
  Range range{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
  for (const double value : plot.values) {
    if (std::isfinite(value)) range = {std::min(range[0], value), std::max(range[1], value)};
  }
  if (range[0] > range[1]) range = {0, 1};
  const double margin = range[0] == range[1] ? std::max(1.0, std::abs(range[0])) / 2
                        : plot.y             ? 0
                                             : (range[1] - range[0]) / 20;
  return plot.range.value_or(Range{range[0] - margin, range[1] + margin});
}

double fraction_of(double value, Range range) {
  return std::clamp((value - range[0]) / (range[1] - range[0]), 0.0, 1.0);
}

// The cells under a pixel: at least one.
std::array<std::int64_t, 2> cells_under(int pixel, int pixels, std::int64_t cells) {
  const std::int64_t first = pixel * cells / pixels;
  return {first, std::max(first + 1, (pixel + 1) * cells / pixels)};
}

// A pixel of several cells shows their largest, so that no narrow line is lost.
void draw_colours(Canvas& canvas, const Box& box, const Plot& plot, Range range) {
  std::array<Colour, 256> palette{};
  for (int n = 0; n < 256; ++n) palette.at(n) = colour_map(n / 255.0);
  const std::int64_t columns = ssize(plot.x.coordinates);
  for (int y = 0; y < box.height; ++y) {
    const auto rows = cells_under(y, box.height, ssize(plot.y->coordinates));
    for (int x = 0; x < box.width; ++x) {
      const auto [first, end] = cells_under(x, box.width, columns);
      float value = std::numeric_limits<float>::quiet_NaN();
      for (std::int64_t row = rows[0]; row < rows[1]; ++row) {
        for (std::int64_t n = first; n < end; ++n)
          value = std::fmax(value, plot.values[(row * columns) + n]);
      }
      if (!std::isfinite(value)) continue;
      canvas.fill({box.left + x, box.top + box.height - 1 - y, 1, 1},
                  palette.at(std::lround(255 * fraction_of(value, range))));
    }
  }
}

void draw_curve(Canvas& canvas, const Box& box, const Plot& plot, Range range) {
  int last = -1;
  for (int x = 0; x < box.width; ++x) {
    const auto [first, end] = cells_under(x, box.width, ssize(plot.values));
    for (std::int64_t n = first; n < end; ++n) {
      const float value = plot.values[n];
      const int y = std::isfinite(value)
                        ? static_cast<int>((1 - fraction_of(value, range)) * (box.height - 2))
                        : -1;
      const int from = last < 0 ? y : last;
      if (y >= 0)
        canvas.fill({box.left + x, box.top + std::min(from, y), 1, std::abs(from - y) + 2},
                    colour_map(0.35));
      last = y;
    }
  }
}

void draw_frame(Canvas& canvas, const Box& box) {
  for (const int y : {box.top - 1, box.top + box.height})
    canvas.fill({box.left - 1, y, box.width + 2, 1}, ink);
  for (const int x : {box.left - 1, box.left + box.width})
    canvas.fill({x, box.top, 1, box.height}, ink);
}

// `side` is -1 for the box's left edge and 1 for its right.
void draw_upright_axis(Canvas& canvas, const Box& box, int side, const std::vector<Tick>& ticks,
                       const std::string& label) {
  const int edge = side < 0 ? box.left : box.left + box.width;
  int last_y = -most_pixels;
  for (const Tick& tick : ticks) {
    const int y = box.top + static_cast<int>((1 - tick.place) * box.height);
    if (tick.text.empty()) {
      for (int x = 0; x < box.width; x += 2 * dash_length)
        canvas.fill({box.left + x, y, dash_length, 1}, jump_colour);
      continue;
    }
    if (std::abs(y - last_y) < text_room) continue;
    canvas.fill({side < 0 ? edge - tick_length : edge, y, tick_length, 1}, ink);
    canvas.write(tick.text, edge + (side * (10 + (Canvas::width_of(tick.text) / 2))), y);
    last_y = y;
  }
  canvas.write(label, edge + (side * (widest(ticks) + 26)), box.top + (box.height / 2), true);
}

void draw_bottom_axis(Canvas& canvas, const Box& box, const PlotAxis& axis) {
  const int bottom = box.top + box.height;
  int free_from = -most_pixels;
  for (const Tick& tick : ticks_among(axis.coordinates)) {
    const int x = box.left + static_cast<int>(tick.place * box.width);
    if (tick.text.empty()) {
      for (int y = 0; y < box.height; y += 2 * dash_length)
        canvas.fill({x, box.top + y, 1, dash_length}, jump_colour);
      continue;
    }
    const int half = Canvas::width_of(tick.text) / 2;
    if (x - half < free_from) continue;
    canvas.fill({x, bottom, 1, tick_length}, ink);
    canvas.write(tick.text, x, bottom + 17);
    free_from = x + half + 12;
  }
  canvas.write(axis.label, box.left + (box.width / 2), bottom + 42);
}

// A whole number of pixels for each cell, where there is room.
int pixels_for(std::int64_t cells, std::int64_t longest) {
  if (longest > most_pixels) return static_cast<int>(ceil_div(cells * most_pixels, longest));
  return static_cast<int>(cells * ceil_div(usual_pixels, longest));
}

}  // namespace

Canvas draw(const Plot& plot) {
  const Range range = range_of(plot);
  const std::int64_t columns = ssize(plot.x.coordinates);
  const std::int64_t rows = plot.y ? ssize(plot.y->coordinates) : 1;
  const std::vector<Tick> value_ticks = ticks_over(range);
  const std::vector<Tick> left_ticks = plot.y ? ticks_among(plot.y->coordinates) : value_ticks;
  const std::int64_t longest = std::max(columns, rows);
  const Box box{std::max(widest(left_ticks), plot.least_margin) + label_room + 10, 44,
                pixels_for(columns, plot.square_cells ? longest : columns),
                plot.y ? pixels_for(rows, plot.square_cells ? longest : rows) : 384};
  const Box bar{box.left + box.width + 18, box.top, 16, box.height};
  const int width =
      std::max(bar.left + (plot.y ? bar.width + widest(value_ticks) + label_room + 10 : 24),
               std::min(most_pixels, Canvas::width_of(plot.title) + 20));

  Canvas canvas(width, box.top + box.height + 62);
  canvas.write(plot.title, width / 2, 20);
  draw_frame(canvas, box);
  (plot.y ? draw_colours : draw_curve)(canvas, box, plot, range);
  draw_bottom_axis(canvas, box, plot.x);
  draw_upright_axis(canvas, box, -1, left_ticks, plot.y ? plot.y->label : plot.value_label);
  if (!plot.y) return canvas;
  for (int y = 0; y < bar.height; ++y) {
    canvas.fill({bar.left, bar.top + y, bar.width, 1}, colour_map(1 - ((y + 0.5) / bar.height)));
  }
  draw_frame(canvas, bar);
  draw_upright_axis(canvas, bar, 1, value_ticks, plot.value_label);
  return canvas;
}

}  // namespace fringe::png
