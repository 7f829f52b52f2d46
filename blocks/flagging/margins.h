// Passes of the search of `flag_visibilities`. Marks come in, and more go out: where
// interference must be, by its shape, although it is too weak to be seen there. A call takes one
// channel; or one sample, and looks along its channel and along its frame.
#pragma once

#include "blocks/flagging/plane.h"

namespace fringe::flagging {

/// The samples in one direction from a given one, which is number 0.
struct Ray {
  const Plane& plane;
  int frame;
  int channel;
  int frames;  ///< In one step.
  int channels;
  Mark pass;

  [[nodiscard]] FRINGE_HOST_DEVICE bool has(int n) const {
    return plane.has(frame + (n * frames), channel + (n * channels));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE int at(int n) const {
    return plane.at(frame + (n * frames), channel + (n * channels));
  }
  [[nodiscard]] FRINGE_HOST_DEVICE bool was_flagged(int n) const {
    return has(n) && !plane.was_clean(frame + (n * frames), at(n), pass);
  }
  [[nodiscard]] FRINGE_HOST_DEVICE bool was_clean(int n) const { return has(n) && !was_flagged(n); }
};

/// Over {1, channels}. Broad interference that goes on soon fills the frames that it is compared
/// with. So once a channel is flagged, it stays so while it towers over its last calm level. If
/// that lasts very long, it is taken for a new gain.
struct FollowSurges {
  static constexpr int longest = 2 * long_ago;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int /*time*/, int channel) const {
    Four calm = plane.past > 0 ? plane(plane.calm, channel) : all(no_value);
    int frames = plane.past > 0 ? plane(plane.surge_frames, channel) : 0;
    for (int frame = 0; frame < plane.frames; ++frame) {
      const int place = plane.at(frame, channel);
      const Four own = plane(plane.amplitudes, place);
      const bool towers = total(if_below(3 * calm, own, all(1), all(0))) > 0;
      if (!plane.is_clean(place) || (frames > 0 && frames < longest && towers)) {
        plane.flag(place, Mark::last_bright);
        ++frames;
      } else if (any_known(own)) {
        // Noise that surges may drop for a moment, so the surge is not over at once.
        frames = frames > 1 && frames < longest ? 1 : 0;
        // It follows a rise quickly, so that a fringe does not tower over its own null.
        calm = or_else(calm + (if_below(calm, own, all(0.25F), all(0.1F)) * (own - calm)),
                       or_else(own, calm));
      }
    }
    plane(plane.calm, channel) = calm;
    plane(plane.surge_frames, channel) = std::min(frames, +longest);
  }
};

/// Over {frames, channels}: marks the gaps in a line or a burst, where the interference happened to
/// be weak or to leave the amplitude as it was.
struct FillGaps {
  Mark pass;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int channel) const {
    if (!plane.is_clean(plane.at(frame, channel))) return;
    for (int along = 0; along < 2; ++along) {
      const int before = lead({plane, frame, channel, -along, along - 1, pass});
      if (before < 0) continue;
      const int after = lead({plane, frame, channel, along, 1 - along, pass});
      if (after >= 0 && before + after >= 2) plane.flag(plane.at(frame, channel), pass);
    }
  }

 private:
  // The most by which the flagged samples outnumber the clean, in a run from the ray's start.
  FRINGE_HOST_DEVICE static int lead(const Ray& ray) {
    int sum = 0;
    int best = -1;
    for (int n = 1; n <= 16 && sum > -3 && ray.has(n); ++n) {
      sum += ray.was_flagged(n) ? 1 : -1;
      best = std::max(best, sum);
    }
    return best;
  }
};

/// Over {frames, channels}: lengthens a run of flags whose interference fades towards its end, like
/// the skirt of a transmitter or the passage of a satellite. One that ends abruptly is left alone.
struct FlagSkirts {
  Mark pass;

  FRINGE_HOST_DEVICE void operator()(const Plane& plane, int frame, int channel) const {
    if (plane.was_clean(frame, plane.at(frame, channel), pass)) return;
    for (int way = 0; way < 4; ++way) {
      const int step = way < 2 ? 1 : -1;
      const Ray inwards{plane, frame, channel, way % 2 * step, (1 - (way % 2)) * step, pass};
      if (!inwards.was_clean(-1)) continue;
      int length = 1;
      while (length < longest && inwards.was_flagged(length)) ++length;
      if (length < 4 || !fades(inwards, length)) continue;
      for (int n = 1; n <= (length + 2) / 4 && inwards.has(-n); ++n) {
        if (frame - (n * inwards.frames) >= 0) plane.flag(inwards.at(-n), pass);
      }
    }
  }

 private:
  static constexpr int longest = 48;

  /// Mean squares of the excess in sigma, at a run's end and in the rest of it.
  struct Profile {
    Four edge, body;
  };

  // Runs that lie side by side are judged together, so that noise seldom makes one seem to fade.
  FRINGE_HOST_DEVICE static bool fades(const Ray& ray, int length) {
    Profile sum{};
    for (int aside = -2; aside <= 2; ++aside) {
      const Ray other{ray.plane,
                      ray.frame + (aside * ray.channels),
                      ray.channel + (aside * ray.frames),
                      ray.frames,
                      ray.channels,
                      ray.pass};
      if (!other.has(0) || !other.was_flagged(length / 2)) continue;
      const Profile own = profile(other, length);
      sum = {sum.edge + own.edge, sum.body + own.body};
    }
    // The products count by their interference.
    return total(sum.body * sum.edge) < 0.47F * total(sum.body * sum.body);
  }

  FRINGE_HOST_DEVICE static Profile profile(const Ray& ray, int length) {
    const Plane& plane = ray.plane;
    const auto outside = [&](int first, int step) {
      Mean mean;
      for (int n = 0; n < 4; ++n) {
        if (ray.was_clean(first + (n * step)))
          mean.add(plane(plane.amplitudes, ray.at(first + (n * step))));
      }
      return mean.value();
    };
    const Four near = outside(-1, -1);
    const Four slope =
        or_else(outside(length, 1) - near, all(0)) / all(static_cast<float>(length + 4));
    const Four per_sigma = all(1) / plane.noise(ray.frame, ray.channel);
    const int end = (length + 3) / 6;
    Four squares[2] = {};
    for (int n = 0; n < length; ++n) {
      const Four sigmas = per_sigma * (plane(plane.amplitudes, ray.at(n)) - near -
                                       ((static_cast<float>(n) + 2.5F) * slope));
      squares[n < end ? 0 : 1] = squares[n < end ? 0 : 1] + or_else(sigmas * sigmas, all(0));
    }
    return {(1 / static_cast<float>(end)) * squares[0],
            (1 / static_cast<float>(length - end)) * squares[1]};
  }
};

}  // namespace fringe::flagging
