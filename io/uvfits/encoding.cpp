#include "io/uvfits/encoding.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <iomanip>
#include <sstream>

#include "io/rows/row_writer.h"
#include "io/uvfits/header.h"

namespace fringe::uvfits {
namespace {

constexpr std::size_t card_bytes = 80;

std::string printable(const std::string& given) {
  std::string text = as_ascii(given);
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string in_blocks(std::string bytes, char filler) {
  bytes.resize(round_up(ssize(bytes), block_bytes), filler);
  return bytes;
}

template <class Word>
void append_word(std::string& bytes, Word word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

Cards& Cards::add(std::string key, const std::string& rest) {
  key.resize(8, ' ');
  key += rest;
  key.resize(card_bytes, ' ');
  cards_ += key;
  return *this;
}

Cards& Cards::text(const std::string& key, const std::string& value) {
  std::string quoted;
  for (const char letter : printable(value)) {
    if (quoted.size() < 67) quoted.append(letter == '\'' ? 2 : 1, letter);
  }
  return add(key, concat("= '", std::left, std::setw(8), quoted, "'"));
}

Cards& Cards::integer(const std::string& key, std::int64_t value, const std::string& comment) {
  return add(key, concat("= ", std::setw(20), value, comment.empty() ? "" : " / " + comment));
}

Cards& Cards::real(const std::string& key, double value) {
  return add(key, concat("= ", std::scientific, std::uppercase, std::setprecision(16), value));
}

Cards& Cards::logical(const std::string& key, bool value) {
  return add(key, concat("= ", std::setw(20), value ? 'T' : 'F'));
}

Cards& Cards::history(const std::string& lines) {
  constexpr std::size_t room = card_bytes - 8;
  std::istringstream text(lines);
  for (std::string line; std::getline(text, line);) {
    line = printable(line);
    for (std::size_t at = 0; at < line.size(); at += room) add("HISTORY", line.substr(at, room));
  }
  return *this;
}

Cards& Cards::append(const Cards& more) {
  cards_ += more.cards_;
  return *this;
}

std::string Cards::bytes() const { return in_blocks(cards_ + "END", ' '); }

Table& Table::add(const std::string& name, const std::string& form, const std::string& unit,
                  std::string cells) {
  columns_.push_back(std::move(cells));
  described_.text(concat("TTYPE", columns_.size()), name)
      .text(concat("TFORM", columns_.size()), form);
  if (!unit.empty()) described_.text(concat("TUNIT", columns_.size()), unit);
  return *this;
}

Table& Table::numbers(const std::string& name, char type, const std::vector<double>& values,
                      const std::string& unit) {
  std::string cells;
  for (const double value : values) {
    if (type == 'D') {
      append_word(cells, htobe64(std::bit_cast<std::uint64_t>(value)));
    } else if (type == 'E') {
      append_word(cells, htobe32(std::bit_cast<std::uint32_t>(static_cast<float>(value))));
    } else {
      append_word(cells, htobe32(static_cast<std::int32_t>(value)));
    }
  }
  return add(name, concat(ssize(values) / rows_, type), unit, std::move(cells));
}

Table& Table::texts(const std::string& name, const std::vector<std::string>& values,
                    std::size_t width) {
  for (const std::string& value : values) width = std::max(width, value.size());
  std::string cells;
  for (const std::string& value : values) {
    std::string cell = printable(value);
    cell.resize(width);
    cells += cell;
  }
  return add(name, concat(width, 'A'), "", std::move(cells));
}

std::string Table::bytes(const Cards& keywords) const {
  std::string body;
  for (std::int64_t row = 0; row < rows_; ++row) {
    for (const std::string& column : columns_) {
      body.append(column, row * (ssize(column) / rows_), ssize(column) / rows_);
    }
  }
  Cards cards;
  cards.text("XTENSION", "BINTABLE").integer("BITPIX", 8).integer("NAXIS", 2);
  cards.integer("NAXIS1", ssize(body) / rows_).integer("NAXIS2", rows_);
  cards.integer("PCOUNT", 0).integer("GCOUNT", 1).integer("TFIELDS", ssize(columns_));
  cards.text("EXTNAME", name_).integer("EXTVER", 1).append(described_).append(keywords);
  return cards.bytes() + in_blocks(body, 0);
}

}  // namespace fringe::uvfits
