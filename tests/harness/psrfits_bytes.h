// A small PSRFITS file in search mode: three rows of 64 spectra, each of 2 x 8 samples of 4 bits.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "fringe/error.h"

namespace fringe::testing {

inline std::string psrfits_bytes() {
  std::string file;
  const auto header = [&](const std::vector<std::pair<std::string, std::string>>& cards) {
    for (auto [key, value] : cards) {
      key.resize(8, ' ');
      value.resize(70, ' ');
      file += concat(key, "= ", value);
    }
    file += "END";
    file.resize(((file.size() / 2880) + 1) * 2880, ' ');
  };
  const auto number = [&](float value) {
    for (int shift = 24; shift >= 0; shift -= 8)
      file += static_cast<char>(std::bit_cast<unsigned>(value) >> shift);
  };
  // clang-format off
  header({{"SIMPLE", "T"}, {"BITPIX", "8"}, {"NAXIS", "0"}, {"OBS_MODE", "'SEARCH'"},
          {"STT_IMJD", "60000"}, {"STT_SMJD", "10"}, {"STT_OFFS", "0.25"}, {"RA", "'12:00:00'"},
          {"DEC", "'-30:00:00'"}});
  header({{"XTENSION", "'BINTABLE'"}, {"BITPIX", "8"}, {"NAXIS", "2"}, {"NAXIS1", "644"},
          {"NAXIS2", "3"}, {"TFIELDS", "5"}, {"EXTNAME", "'SUBINT'"}, {"NPOL", "2"},
          {"POL_TYPE", "'AABB'"}, {"TBIN", "1D-3"}, {"NBITS", "4"}, {"NCHAN", "8"}, {"NSBLK", "64"},
          {"NSUBOFFS", "0"}, {"CHAN_BW", "-1."}, {"NSTOT", "190"}, {"ZERO_OFF", "7.5"},
          {"TTYPE1", "'OFFS_SUB'"}, {"TFORM1", "'1E'"}, {"TTYPE2", "'DAT_FREQ'"}, {"TFORM2", "'8E'"},
          {"TTYPE3", "'DAT_WTS'"}, {"TFORM3", "'8E'"}, {"TTYPE4", "'DAT_SCL'"}, {"TFORM4", "'16E'"},
          {"TTYPE5", "'DATA'"}, {"TFORM5", "'512B'"}});
  // clang-format on
  for (const int row : {0, 1, 3}) {
    number(0.064F * (static_cast<float>(row) + 0.5F));
    for (int channel = 0; channel < 8; ++channel) number(static_cast<float>(1400 - channel));
    for (int i = 0; i < 24; ++i) number(i == row ? 0 : 1);
    for (int i = 0; i < 512; ++i) file += static_cast<char>(i * 37);
  }
  return file;
}

}  // namespace fringe::testing
