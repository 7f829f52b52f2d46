#include "io/fits/header.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/stream/observation.h"
#include "core/stream/products.h"
#include "core/stream/provenance.h"
#include "fringe/error.h"
#include "fringe/sky.h"

namespace fringe::fits {
namespace {

constexpr double degree = std::numbers::pi / 180;

// The step between evenly spaced values, or 0 if they are not.
double even_step(const std::vector<double>& values, double if_single) {
  if (values.size() < 2) return values.empty() ? 0 : if_single;
  const double step = (values.back() - values.front()) / static_cast<double>(values.size() - 1);
  for (std::size_t n = 0; n < values.size(); ++n) {
    if (std::abs(values[n] - values[0] - (static_cast<double>(n) * step)) > 1e-6 * std::abs(step))
      return 0;
  }
  return step;
}

struct LinearAxis {
  std::int64_t size;
  std::string type, unit;
  double pixel, value, step;
};

void add_axis(Header& header, const LinearAxis& axis) {
  header.sizes.push_back(axis.size);
  const auto key = [&](const char* stem) { return concat(stem, header.sizes.size()); };
  header.cards.insert(header.cards.end(), {{key("CTYPE"), axis.type},
                                           {key("CUNIT"), axis.unit},
                                           {key("CRPIX"), axis.pixel},
                                           {key("CRVAL"), axis.value},
                                           {key("CDELT"), axis.step}});
}

// Unphased images are centred on the zenith with local north up, which the PC matrix turns into
// the ICRS.
void add_sky_axes(Header& header, const Spec& spec, Time time) {
  const Axis* l = spec.find("l");
  const Axis* m = spec.find("m");
  const double l_step = l != nullptr ? even_step(l->coordinates, 0) : 0;
  const double m_step = m != nullptr ? even_step(m->coordinates, 0) : 0;
  if (l_step <= 0 || std::abs(m_step - l_step) > 1e-9 * l_step) {
    throw ConfigError("the input is ", spec.shape_text(),
                      ", not sky images on a square grid of l "
                      "and m; put an 'image' block before this one, or use write_hdf5");
  }
  const Telescope& telescope = spec.require_telescope();
  if (const std::string by = attribute(spec, label::phased_by); !by.empty()) {
    add_axis(header, {l->size, "L", "", 1, l->coordinates.back(), -l_step});
    add_axis(header, {m->size, "M", "", 1, m->coordinates.front(), m_step});
    header.cards.push_back({"PHASEDBY", by, "so the centre is not known"});
    return;
  }
  const SkyPosition centre = spec.phase_center ? position_at(telescope, *spec.phase_center, time)
                                               : sky_position_of(telescope, {0, 0, 1}, time);
  add_axis(header, {l->size, "RA---SIN", "deg", 1 + (l->coordinates.back() / l_step),
                    centre.ra_rad / degree, -l_step / degree});
  add_axis(header, {m->size, "DEC--SIN", "deg", 1 - (m->coordinates.front() / m_step),
                    centre.dec_rad / degree, m_step / degree});
  if (!spec.phase_center) {
    const Pointing at = point_at(telescope, centre, time);
    header.cards.insert(
        header.cards.end(),
        {{"PC1_1", at.u[0]}, {"PC1_2", -at.u[1]}, {"PC2_1", -at.v[0]}, {"PC2_2", at.v[1]}});
  }
  header.cards.insert(header.cards.end(), {{"LONPOLE", 180.0}, {"RADESYS", "ICRS"}});
}

void add_observation(Header& header, const Spec& spec) {
  std::string object = spec.phase_center ? spec.phase_center->name : attribute(spec, label::source);
  if (object.empty() && !spec.phase_center && !spec.attributes.contains(label::phased_by)) {
    object = "zenith";
  }
  header.cards.push_back({"OBJECT", object});
  const std::string units = attribute(spec, label::units);
  header.cards.push_back({"BUNIT", units.empty() ? "uncalib" : units});
  for (const auto& [card, key] : {std::pair{"POLCONV", label::pol_convention},
                                  {"INSTRUME", stated::instrument},
                                  {"FRONTEND", stated::receiver},
                                  {"OBSERVER", stated::observer},
                                  {"PROJID", stated::project}}) {
    if (spec.attributes.contains(key)) header.cards.push_back({card, attribute(spec, key)});
  }
  if (const std::optional<SkyPosition> pointed = pointing(spec)) {
    header.cards.push_back(
        {"OBSRA", pointed->ra_rad / degree, "[deg] where the telescope pointed"});
    header.cards.push_back({"OBSDEC", pointed->dec_rad / degree, "[deg]"});
  }
}

void add_product_axis(Header& header, const Spec& spec) {
  if (!spec.products.empty()) header.cards.push_back({"PRODUCTS", join(spec.products, " ")});
  if (spec.find("product") == nullptr) return;
  std::vector<double> codes(spec.products.size());
  std::ranges::transform(spec.products, codes.begin(), product_code);
  const double step = even_step(codes, 1);
  if (step == 0) {
    throw ConfigError("FITS cannot hold the products '", join(spec.products),
                      "' in that order; "
                      "use IQUV, or XX, YY, XY, YX");
  }
  add_axis(header, {spec.size("product"), "STOKES", "", 1, codes.at(0), step});
}

void add_frequency_axis(Header& header, const Spec& spec) {
  const Band& band = spec.require_band();
  const double step = even_step(band.frequencies_hz, band.channel_width_hz);
  if (spec.find("channel") == nullptr) {
    header.cards.push_back({"FREQ", band.frequencies_hz.at(0), "[Hz] mean of the channels"});
    header.cards.push_back({"BANDWID", band.channel_width_hz, "[Hz]"});
  } else if (step != 0) {
    add_axis(header, {spec.size("channel"), "FREQ", "Hz", 1, band.frequencies_hz[0], step});
    header.cards.push_back({"SPECSYS", "TOPOCENT"});
  } else {
    add_axis(header, {spec.size("channel"), "CHANNEL", "", 1, 0, 1});
    header.uneven_frequencies_hz = band.frequencies_hz;
  }
}

}  // namespace

Header image_header(const Spec& spec, std::int64_t frame, std::optional<Time> true_middle) {
  const Clock& clock = require_date(spec);
  const Time middle = true_middle.value_or(clock.middle_of(frame));
  Header header;
  add_sky_axes(header, spec, middle);
  add_product_axis(header, spec);
  add_frequency_axis(header, spec);
  add_observation(header, spec);
  if (spec.elements() !=
      spec.size("channel") * spec.size("product") * spec.size("m") * spec.size("l")) {
    throw ConfigError("the input is ", spec.shape_text(),
                      ", but FITS images have only the axes "
                      "channel, product, m and l");
  }
  const auto add_time = [&](const std::string& kind, Time time) {
    const JulianDate date = time.utc_julian_date();
    const std::string iso = time.iso(6);
    header.cards.push_back({"DATE-" + kind, iso.substr(0, iso.size() - 1)});
    header.cards.push_back({"MJD-" + kind, (date.day - 2400000.5) + date.fraction});
  };
  add_time("OBS", clock.time_of(frame));
  add_time("AVG", middle);
  const Telescope& telescope = *spec.telescope;
  header.cards.insert(header.cards.end(), {{"TIMESYS", "UTC"},
                                           {"EXPTIME", 1 / clock.rate.value(), "[s]"},
                                           {"TELESCOP", telescope_name(spec)},
                                           {"SITELAT", telescope.latitude_rad / degree, "[deg]"},
                                           {"SITELONG", telescope.longitude_rad / degree, "[deg]"},
                                           {"SITEELEV", telescope.height_m, "[m]"},
                                           {"ORIGIN", "Fringe " FRINGE_VERSION}});
  return header;
}

}  // namespace fringe::fits
