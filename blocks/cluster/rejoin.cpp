#include "blocks/cluster/rejoin.h"

#include <algorithm>

#include "core/ranks/spec_message.h"
#include "fringe/labels.h"

namespace fringe {

using detail::Message;

namespace cluster {

// NOLINTNEXTLINE(misc-use-internal-linkage): Message finds it beside its type.
void carry(Message& message, Part& part) {
  message(part.shape, part.share, part.scale, part.labels);
}

namespace {

/// The axes of `spec`, with this one in the place of its namesake.
std::vector<Axis> placed(Spec spec, const Axis& axis) {
  spec.axis(axis.name) = axis;
  return spec.axes;
}

}  // namespace

const Axis& Rejoin::split() const {
  if (const Axis* axis = detail::split_axis(in_.spec())) return *axis;
  throw ConfigError("its input is not split between the ranks; give the source 'split: antenna' ",
                    "or 'split: channel'");
}

Spec Rejoin::whole() const {
  Spec spec = in_.spec();
  spec.axis(split().name) = {split().name, split().global_size, {}, split().unit};
  if (spec.band && split().name == "channel") spec.band->frequencies_hz.clear();
  return spec;
}

Part Rejoin::part_for(int index) const {
  const Spec spec = kept(in_.spec(), index);
  Part part{whole().shape_text(), {.axes = {split()}, .band = spec.band}};
  if (spec.scale) part.shape += ", scaled";
  if (spec.band) part.shape += concat(", ", si(spec.band->channel_width_hz, "Hz"), " channels");
  if (spec.validity) {
    // A share of one place need not tell places apart, and the output's weights always do.
    std::vector<std::string> axes = spec.validity->axes;
    std::erase(axes, split().name);
    part.shape += concat(", weights per ", spec.validity->run, " frames and [", join(axes), "]");
  }
  if (spec.scale && keeps_any(index)) part.scale = *spec.scale;
  if (index == rank().index + 1) part.labels = whole();
  return part;
}

void Rejoin::meet() {
  const int own = rank().index;
  std::vector<std::string> messages(rank().count);
  for (int index = 0; index < rank().count; ++index) {
    messages[index] = Message::pack(part_for(index));
  }
  parts_.clear();
  for (const std::string& message : detail::link_of(*this).exchange(std::move(messages))) {
    parts_.push_back(Message::unpack<Part>(message));
  }
  for (int index = 0; index < rank().count; ++index) {
    if (parts_[index].shape == parts_[own].shape) continue;
    throw ConfigError("the stream is ", parts_[own].shape, " here, but ", parts_[index].shape,
                      " on rank ", index);
  }
  if (own == 0) return;
  const Spec& previous = parts_[own - 1].labels;
  const std::optional<std::string> difference = label_difference(previous, whole());
  if (!difference) return;
  const std::string fault = concat("ranks ", own - 1, " and ", own, " differ in ", *difference);
  // Ranks may take a live change a few frames apart, which should not end the night.
  if (!mover_) throw ConfigError(fault, "; describe the same observation to every rank");
  warn(fault, "; their shares are joined under one set of labels");
}

void Rejoin::plan() {
  if (rank().count == 1) {
    out_.spec() = kept(in_.spec(), 0);
    return;
  }
  const Axis& from = split();
  const Spec own = kept(in_.spec(), rank().index);
  Spec& spec = out_.spec() = own;
  spec.axes = placed(own, whole().axis(from.name));
  if (keeps_any(rank().index)) join_parts(spec, own);
  if (own.validity) {
    // Ranks lose different data, so the weights must tell their shares apart.
    cells_ = spec.axis_names();
    std::erase_if(cells_, [&](const std::string& name) {
      return name != from.name && std::ranges::count(own.validity->axes, name) == 0;
    });
    out_.own_validity(Validity{cells_, own.validity->run});
    set_gulp_multiple(own.validity->run);
  }
  const std::int64_t arriving = keeps_any(rank().index) ? spec.bytes() - own.bytes() : 0;
  if (device().is_gpu()) set_scratch(0, in_.spec().bytes() + arriving);
}

// A plan that is only shown has met no rank, and gets evenly spaced channels and scales of 1.
void Rejoin::join_parts(Spec& spec, const Spec& own) const {
  const std::string& name = split().name;
  std::vector<float> scale(own.scale ? spec.elements() : 0, 1.0F);
  Executor host(Device::cpu(), 1);
  Spec joined = parts_.empty() ? own : parts_.front().share;
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const Part& part = parts_[index];
    try {
      if (index > 0) join_labels(joined, part.share, name);
    } catch (const ConfigError& error) {
      throw ConfigError("rank ", index, " is tuned unlike rank 0: ", error.what());
    }
    if (!own.scale) continue;
    const Box box = Box::of(placed(own, part.share.axis(name)));
    copy_part(host, box, 1, sizeof(float), box, part.scale.data(), Box::of(spec.axes),
              scale.data());
  }
  if (own.scale) spec.scale = std::make_shared<std::vector<float>>(std::move(scale));
  spec.axis(name).coordinates = joined.axis(name).coordinates;
  spec.band = joined.band;
  if (!spec.band) return;
  for (auto& hertz = spec.band->frequencies_hz; std::ssize(hertz) < spec.size("channel");) {
    hertz.push_back(hertz.back() + spec.band->channel_width_hz);
  }
}

void Rejoin::prepare() {
  Spec shape = in_.spec();
  shape.scale = nullptr;
  std::vector<RankAxes> ranks;
  for (int index = 0; index < rank().count; ++index) {
    const Axis wanted{split().name, keeps_any(index) ? split().global_size : 0};
    ranks.push_back(
        {placed(shape, parts_[index].share.axes.front()), placed(kept(shape, index), wanted)});
  }
  mover_.emplace(executor(), &detail::link_of(*this), ranks, rank().index, in_.spec(), cells_,
                 gulp());
}

void Rejoin::process(Step& step) {
  mover_->move(step, in_, keeps_any(rank().index) ? &out_ : nullptr);
}

}  // namespace cluster
}  // namespace fringe
