// Scalar wave propagation between parallel planes, with no pipeline around it.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fringe/device.h"

namespace fringe {

enum class PropagationMethod : std::uint8_t {
  angular_spectrum,  ///< Exact, onto the same grid.
  fresnel,           ///< Paraxial, by one FFT, onto a grid of another extent.
  fraunhofer,        ///< The far field, onto the same grid as `fresnel`.
  scalable,  ///< The scalable angular spectrum: not paraxial, onto half the extent of `fresnel`.
  shifted,   ///< The angular spectrum of a tilted beam, onto a grid that follows the beam.
};

/// Sample j of N lies at (j - floor(N/2)) * extent / N.
struct PropagationOptions {
  std::vector<std::int64_t> shape;  ///< One or two sizes, outermost first.
  std::vector<double> extent_m;     ///< Of the field before it travels: for each axis, or for all.
  double wavelength_m = 0;
  /// A plane for each; negative is backwards. Only the angular spectrum takes more than one.
  std::vector<double> distances_m;
  PropagationMethod method = PropagationMethod::angular_spectrum;
  bool padded = true;        ///< Angular spectrum: light that leaves does not wrap round.
  bool band_limited = true;  ///< Angular spectrum: drops the frequencies that would alias.
  std::int64_t batch = 1;    ///< How many fields a call usually has. Any other number works too.
  /// Shifted: the beam's angle to the direction of travel, towards each axis of the field.
  std::vector<double> tilt_rad = {};
  /// In place of `wavelength_m`, for the two methods that keep the extent: each field gives planes
  /// at every one of these.
  std::vector<double> wavelengths_m = {};
  /// Whether the fields come one for each of `wavelengths_m`, and not one for all.
  bool field_per_wavelength = false;

  /// Throws ConfigError if these cannot be met.
  void check() const;
  /// The extent of the planes, for each axis.
  [[nodiscard]] std::vector<double> output_extent_m() const;
  /// Where sample floor(N/2) of the planes lies, for each axis: distance * tan(tilt).
  [[nodiscard]] std::vector<double> output_center_m() const;
  /// What the grid is too coarse for, with the figures; empty if nothing.
  [[nodiscard]] std::string sampling_warning() const;
};

/// The linear map A from a field to its planes. Real is float or double.
///
///     PropagationPlan<float> plan(executor, {.shape = {2048, 2048}, .extent_m = {2e-3},
///                                            .wavelength_m = 633e-9, .distances_m = {0.01}});
///     plan.execute(field, plane);
///
/// Every array lies on the executor's device, and no two of one call overlap. On a GPU the work is
/// queued on the executor's stream.
template <class Real>
class PropagationPlan {
 public:
  using Element = std::complex<Real>;

  /// Throws what PropagationOptions::check() does. The executor must outlive the plan.
  PropagationPlan(Executor& executor, const PropagationOptions& options);
  PropagationPlan(PropagationPlan&&) noexcept;
  PropagationPlan& operator=(PropagationPlan&&) noexcept;
  ~PropagationPlan();

  /// Changes the extent, the wavelength, the tilt, the band limit or the values in a list. Throws
  /// ConfigError if anything else differs from the plan's options.
  void update(const PropagationOptions& options);

  /// A u: from [batch][shape] to [batch][plane][shape]. Several wavelengths lie between the
  /// batch and the planes, and with `field_per_wavelength` also between the batch and the fields.
  void execute(std::span<const Element> fields, std::span<Element> planes);
  /// The conjugate transpose, which sums the planes: from [batch][plane][shape] to [batch][shape].
  void adjoint(std::span<const Element> planes, std::span<Element> fields);
  /// Returns the sum of |A u|^2 over the batch and the planes, and writes its gradient 2 A^H A u:
  /// the derivatives by the real parts, plus i times those by the imaginary parts. It waits for the
  /// executor, and its first call takes memory for the planes.
  double value_and_gradient(std::span<const Element> fields, std::span<Element> gradient);

 private:
  class State;
  std::unique_ptr<State> state_;
};

extern template class PropagationPlan<float>;
extern template class PropagationPlan<double>;

}  // namespace fringe
