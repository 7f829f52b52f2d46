#include "io/png/canvas.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "fringe/error.h"

namespace fringe::png {
namespace {

// Printable ASCII, five dots wide. A glyph has one base-32 digit for each row, from the top.
constexpr std::array<std::string_view, 95> glyphs{
    "",          "4444404",   "aa",        "0avava",  "4fke5u4",  "pp248jj", "ciccjid", "44",
    "2488842",   "8422248",   "0lel",      "044v44",  "00000048", "000e",    "0000004", "122488g",
    "ehhhhhe",   "4c4444e",   "eh168gv",   "eh161he", "26aiv22",  "vgu11he", "egguhhe", "v122444",
    "ehhehhe",   "ehhf11e",   "004004",    "0040048", "024842",   "00v0v",   "084248",  "eh16404",
    "ehnlnge",   "ehhvhhh",   "uhhuhhu",   "ehggghe", "uhhhhhu",  "vgguggv", "vgguggg", "ehgjhhe",
    "hhhvhhh",   "e44444e",   "11111he",   "hikokih", "ggggggv",  "hrllhhh", "hppljjh", "ehhhhhe",
    "uhhuggg",   "ehhhhle3",  "uhhuihh",   "ehge1he", "v444444",  "hhhhhhe", "hhhhaa4", "hhhllrh",
    "hha4ahh",   "hha4444",   "v1248gv",   "e88888e", "g884221",  "e22222e", "4ah",     "0000000v",
    "84",        "00e1fhf",   "gguhhhu",   "00fgggf", "11fhhhf",  "00ehvgf", "78u8888", "00fhhhf1e",
    "gguhhhh",   "40c444e",   "20622222c", "ggiksih", "c444443",  "00ullll", "00uhhhh", "00ehhhe",
    "00uhhhugg", "00fhhhf11", "00noggg",   "00fge1u", "88u8887",  "00hhhhf", "00hhaa4", "00hhlla",
    "00ha4ah",   "00hhhhf1e", "00v248v",   "3448443", "4444444",  "o44244o", "008l2"};
constexpr int dot = 2;  // Pixels.

// One glyph for each character of UTF-8, with '?' for those that the font lacks.
std::vector<std::string_view> glyphs_of(std::string_view text) {
  std::vector<std::string_view> result;
  for (const unsigned char c : text) {
    if ((c & 0xC0) != 0x80) result.push_back(glyphs.at((c >= ' ' && c <= '~' ? c : '?') - ' '));
  }
  return result;
}

std::uint8_t srgb(double linear) {
  const double level = std::clamp(linear, 0.0, 1.0);
  return std::lround(
      255 * (level < 0.0031308 ? 12.92 * level : (1.055 * std::pow(level, 1 / 2.4)) - 0.055));
}

}  // namespace

// A spiral through the Oklab colour space, from dark violet through red to pale yellow.
Colour colour_map(double fraction) {
  const double lightness = 0.14 + (0.83 * fraction);
  const double chroma = 0.06 + (0.11 * std::sin(3.0 * fraction));
  const double hue = -1.5 + (3.35 * fraction);
  const double a = chroma * std::cos(hue);
  const double b = chroma * std::sin(hue);
  const double l = std::pow(lightness + (0.39634 * a) + (0.21580 * b), 3);
  const double m = std::pow(lightness - (0.10556 * a) - (0.06385 * b), 3);
  const double s = std::pow(lightness - (0.08948 * a) - (1.29149 * b), 3);
  return {srgb((4.07674 * l) - (3.30771 * m) + (0.23097 * s)),
          srgb((-1.26844 * l) + (2.60976 * m) - (0.34132 * s)),
          srgb((-0.00420 * l) - (0.70342 * m) + (1.70761 * s))};
}

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), pixels_(std::size_t{1} * width * height, white) {}

Canvas Canvas::tiled(const std::vector<Canvas>& panels, int columns) {
  const int count = static_cast<int>(panels.size());
  const int width = std::ranges::max_element(panels, {}, &Canvas::width_)->width_;
  const int height = std::ranges::max_element(panels, {}, &Canvas::height_)->height_;
  Canvas whole(width * std::min(count, columns), height * ((count + columns - 1) / columns));
  for (int n = 0; n < count; ++n) {
    const Canvas& panel = panels[n];
    for (std::ptrdiff_t y = 0; y < panel.height_; ++y) {
      const int left = n % columns * width;
      const int top = n / columns * height;
      std::copy_n(panel.pixels_.begin() + (y * panel.width_), panel.width_,
                  whole.pixels_.begin() + ((top + y) * whole.width_) + left);
    }
  }
  return whole;
}

void Canvas::fill(const Box& box, Colour colour) {
  for (int y = std::max(0, box.top); y < std::min(height_, box.top + box.height); ++y) {
    for (int x = std::max(0, box.left); x < std::min(width_, box.left + box.width); ++x) {
      pixels_[(std::size_t{1} * y * width_) + x] = colour;
    }
  }
}

int Canvas::width_of(std::string_view text) {
  return (6 * dot * static_cast<int>(glyphs_of(text).size())) - dot;
}

void Canvas::write(std::string_view text, int x, int y, bool upward) {
  int along = -width_of(text) / 2;
  for (const std::string_view glyph : glyphs_of(text)) {
    for (int row = 0; row < std::ssize(glyph); ++row) {
      const int bits = glyph[row] <= '9' ? glyph[row] - '0' : glyph[row] - 'a' + 10;
      for (int column = 0; column < 5; ++column) {
        if (((bits << column) & 16) == 0) continue;
        const int right = along + (column * dot);
        const int down = (row * dot) - (7 * dot / 2);
        fill({x + (upward ? down : right), y + (upward ? -right : down), dot, dot}, ink);
      }
    }
    along += 6 * dot;
  }
}

std::string Canvas::encoded() const {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width_),
                  .height = static_cast<png_uint_32>(height_),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(bytes, 0);
  if (png_image_write_to_memory(&image, file.data(), &bytes, 0, pixels_.data(), 0, nullptr) == 0) {
    throw Error("cannot encode the picture: ", image.message);
  }
  file.resize(bytes);
  return file;
}

}  // namespace fringe::png
