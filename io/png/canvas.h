// A picture in memory: boxes of colour and text, saved as PNG.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fringe::png {

struct Colour {
  std::uint8_t red, green, blue;
};
inline constexpr Colour white{255, 255, 255};
inline constexpr Colour ink{40, 40, 40};

/// For a fraction from 0 to 1. Perceived lightness rises evenly with it.
Colour colour_map(double fraction);

/// In pixels from the top left.
struct Box {
  int left, top, width, height;
};

/// Starts white. What falls outside it is dropped.
class Canvas {
 public:
  Canvas(int width, int height);

  /// The pictures side by side, in rows of at most `columns`.
  static Canvas tiled(const std::vector<Canvas>& panels, int columns);

  void fill(const Box& box, Colour colour);
  /// Centres the text on (x, y).
  void write(std::string_view text, int x, int y, bool upward = false);
  static int width_of(std::string_view text);

  /// The bytes of a PNG file.
  [[nodiscard]] std::string encoded() const;

 private:
  int width_;
  int height_;
  std::vector<Colour> pixels_;
};

}  // namespace fringe::png
