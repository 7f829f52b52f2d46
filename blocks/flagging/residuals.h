// The second half of the search of `flag_visibilities`. Amplitudes come in, and what is left of
// them without the sky and the bandpass goes out. In those residuals single samples stand out, and
// small groups of any shape. A call takes a run of channels, a channel or a sample.
#pragma once

#include "blocks/flagging/plane.h"

namespace fringe::flagging {

/// Over {frames, runs}: takes off each amplitude a straight line through the clean ones around it,
/// and scales the rest to the noise of an amplitude. The sums of the fit slide along the run.
struct FindResiduals {
  static constexpr int run = 64;
  static constexpr int reach = 8;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int index) const {
    const int row = plane.at(frame, 0);
    const int first = index * run;
    const int origin = first + (run / 2);
    Four count{}, xs{}, squares{}, ys{}, products{};
    const auto add = [&](int channel, float sign) {
      if (channel < 0 || channel >= plane.channels || !plane.is_clean(row + channel)) return;
      const Four amplitude = plane(plane.amplitudes, row + channel);
      const Four weight = sign * known(amplitude);
      const Four y = sign * or_else(amplitude, all(0));
      const auto x = static_cast<float>(channel - origin);
      count = count + weight;
      xs = xs + (x * weight);
      squares = squares + (x * x * weight);
      ys = ys + y;
      products = products + (x * y);
    };
    for (int channel = first - reach; channel < first + reach; ++channel) add(channel, 1);
    for (int channel = first; channel < std::min(first + run, plane.channels); ++channel) {
      add(channel + reach, 1);
      const Four share = all(1) / count;
      const Four middle = share * xs;
      const Four x = all(static_cast<float>(channel - origin)) - middle;
      const Four lever = x / (squares - (middle * xs));
      const Four fit = (share * ys) + (lever * (products - (middle * ys)));
      const Four freedom = all(1) - share - (lever * x);
      const Four rest = (plane(plane.amplitudes, row + channel) - fit) / roots(freedom);
      plane(plane.residuals, row + channel) =
          plane.is_clean(row + channel) ? if_below(all(0.4F), freedom, rest, all(no_value))
                                        : all(no_value);
      add(channel - reach, -1);
    }
  }
};

/// Over {1, channels}: what the residuals of a channel have in common is the bandpass's ripple.
struct FindRipple {
  bool only_if_bright = false;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    if (only_if_bright && !plane.is_bright()) return;
    Mean residual;
    Four smooth{};
    for (int frame = -plane.past; frame < plane.frames; ++frame) {
      const int place = plane.at(frame, channel);
      const Four one = plane.is_clean(place) ? plane(plane.residuals, place) : all(no_value);
      residual.add(one);
      smooth = smooth + or_else(plane(plane.amplitudes, place) - one, all(0));
    }
    // On a very steep bandpass the fit is far off, and its noise is not that of this channel.
    const Four ripple = residual.sum / smooth;
    const Four sane = if_below(magnitudes(ripple - all(0.2F)), all(0.8F), ripple, all(no_value));
    // Two or three frames do not show the ripple, but on a faint sky it is below the noise. In one
    // frame, the boxes are single samples already.
    const Four faint = if_below(all(0.04F), plane(plane.noise_share, 0), all(0), all(no_value));
    const int frames = plane.past + plane.frames;
    const Four unknown = frames > 1 && frames < 4 ? faint : all(no_value);
    plane(plane.ripples, channel) = if_below(residual.count, all(4), unknown, sane);
  }
};

/// Over {frames, runs}. Where bright sources beat, a straight line does not fit, and the residuals
/// are large but smooth. There they are replaced by their second differences; and if even those
/// are smooth, the sky hides the noise, and they are left out.
struct Whiten {
  static constexpr int run = 16;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int index) const {
    const Four factor = plane(plane.factors, 1);
    const Four may_beat = if_below(3 * plane(plane.factors, 0), factor, factor, all(no_value));
    if (!any_known(may_beat)) return;
    const int row = plane.at(frame, 0);
    const int first = index * run;
    const int end = first + (2 * run) > plane.channels ? plane.channels : first + run;
    const auto at = [&](int c) { return unexplained(plane, row + c, c); };
    const auto smoothness = [&] {
      Four sums{};
      // What is too small to be judged need not be white.
      const Four finest = plane.finest_share * may_beat * plane(plane.levels, first);
      Four differences = or_else(run * finest * finest, all(0));
      Four before = may_beat * at(first);
      for (int channel = first + 1; channel < end; ++channel) {
        const Four own = may_beat * at(channel);
        sums = sums + or_else((own + before) * (own + before), all(0));
        differences = differences + or_else((own - before) * (own - before), all(0));
        before = own;
      }
      return sums / differences;
    };
    const auto leave_out = [&](Four where) {
      for (int channel = first; channel < end && total(where) > 0; ++channel) {
        Four& stored = plane(plane.residuals, row + channel);
        stored = if_below(all(0), where, all(no_value), stored);
      }
    };
    // In a few frames the beat cannot be told from the ripple, which second differences need.
    if (plane.rows < 2 * most_lead)
      return leave_out(if_below(all(2.5F), smoothness(), all(1), all(0)));
    const Four smooth = if_below(all(3), smoothness(), all(1), all(0));
    if (total(smooth) == 0) return;
    const auto without_ripple = [&](int c) {
      if (!plane.has(frame, c) || !plane.is_clean(row + c)) return all(no_value);
      return plane(plane.amplitudes, row + c) / (all(1) + plane(plane.ripples, c));
    };
    for (int channel = first; channel < end; ++channel) {
      const Four own = without_ripple(channel);
      const Four bend =
          0.816F * (own - (0.5F * (without_ripple(channel - 1) + without_ripple(channel + 1))));
      // Near a null of the beat, the amplitude has a kink.
      const Four usable = if_below(own * plane(plane.factors, 0), all(0.5F), all(no_value), bend);
      Four& stored = plane(plane.residuals, row + channel);
      stored = if_below(all(0), smooth, usable + (plane(plane.ripples, channel) * own), stored);
    }
    leave_out(if_below(all(1), smoothness(), smooth, all(0)));
  }
};

/// Over {frames, channels}. Where the bandpass is much rougher than the noise, a fit that lacks a
/// flagged neighbour is not the usual one, and its residual is left out.
struct DropUnsure {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int channel) const {
    // The first estimate of the noise includes that roughness.
    const Four rough = if_below(4 * plane(plane.noises, channel), plane(plane.past_noises, channel),
                                all(1), all(0));
    if (total(rough) == 0) return;
    const int row = plane.at(frame, 0);
    bool lacks = false;
    for (int c = channel - FindResiduals::reach; c <= channel + FindResiduals::reach; ++c)
      lacks |= plane.has(frame, c) && !plane.is_clean(row + c);
    Four& residual = plane(plane.residuals, row + channel);
    if (lacks) residual = if_below(all(0), rough, all(no_value), residual);
  }
};

/// Over {frames, channels}: the squared residual in sigma, less what noise adds in the other
/// products, and a little less again for the chances that they add. One product may also do alone.
struct WeighSamples {
  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int channel) const {
    const Four sigmas = value_of<Quantity::scatter>(plane, plane.at(frame, channel), channel) /
                        plane.noise(frame, channel);
    const float others = total(known(sigmas)) - 1;
    const float squares = sum_of_known(sigmas * sigmas);
    plane.temporary(plane.evidence, (frame * plane.channels) + channel) =
        others < 0 ? 0
                   : fmaxf((squares - others) / (1 + (0.06F * others)),
                           0.86F * greatest(or_else(sigmas * sigmas, all(0))));
  }
};

/// Over {frames, channels}: marks a sample that stands out. Less is asked of one whose neighbours
/// stand out too, and of a patch of nine.
struct JudgeSamples {
  float threshold;
  Mark pass;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int channel) const {
    const auto evidence = [&](int t, int c) {
      if (t < 0 || t >= plane.frames || c < 0 || c >= plane.channels) return 0.0F;
      return plane.temporary(plane.evidence, (t * plane.channels) + c) / (threshold * threshold);
    };
    // Noise seldom has more than this share of what it takes.
    constexpr float usual = 0.3F;
    const float own = evidence(frame, channel);
    if (own < usual) return;
    float support = 0;
    for (int t = frame - 2; t <= frame + 2; ++t) {
      for (int c = channel - 2; c <= channel + 2; ++c) {
        const int steps = std::max(std::abs(t - frame), std::abs(c - channel));
        const float excess = std::min(std::max(evidence(t, c) - usual, 0.0F), 0.5F);
        support += steps == 0 ? 0 : excess * (steps == 1 ? 0.4F : 0.2F);
      }
    }
    if (own + support > 1) plane.flag(plane.at(frame, channel), pass);
    mark_patch(plane, frame, channel);
  }

 private:
  // Without a bright source interference only raises the amplitudes, so nine residuals add up.
  FRINGE_HOST_DEVICE void mark_patch(const Plane& plane, int frame, int channel) const {
    const Four per_sigma = if_below(all(0.4F), plane(plane.noise_share, 0),
                                    all(1) / plane.noise(frame, channel), all(no_value));
    const auto sigmas = [&](int n) {
      const int t = frame - 1 + (n / 3);
      const int c = channel - 1 + (n % 3);
      return t >= 0 && plane.has(t, c) ? per_sigma * unexplained(plane, plane.at(t, c), c)
                                       : all(no_value);
    };
    Mean mean;
    // One strong sample does not make a patch.
    for (int n = 0; n < 9; ++n) mean.add(lower(sigmas(n), all(0.75F * threshold)));
    const Four height = higher(all(0), (1 / 3.0F) * mean.sum);
    const float squares = total(height * height);
    if (squares < 1.35F * threshold * threshold) return;
    for (int n = 0; n < 9; ++n) {
      if (total(or_else(height * sigmas(n), all(0))) > 0.2F * squares)
        plane.flag(plane.at(frame - 1 + (n / 3), channel - 1 + (n % 3)), pass);
    }
  }
};

}  // namespace fringe::flagging
