// The block `select`: keeps some places of each axis, with their labels, scales and weights.
#include <map>
#include <set>

#include "blocks/arrays/kernels.h"
#include "blocks/kit/index_tables.h"
#include "core/stream/dedispersion.h"
#include "fringe/block.h"
#include "fringe/labels.h"

namespace fringe::arrays {
namespace {

/// "start:stop:step", as Python reads it, but for a start beyond the axis.
Indices slice(const Value& value, const Axis& axis) {
  std::vector<std::optional<std::int64_t>> numbers;
  std::istringstream text(value.text() + ":");
  for (std::string word; std::getline(text, word, ':');) {
    std::erase(word, ' ');
    numbers.push_back(word.empty() ? std::nullopt
                                   : std::optional(parse<std::int64_t>({word, value.where()})));
  }
  if (numbers.size() > 3) value.fail("a slice is start:stop:step, not '", value.text(), "'");
  numbers.resize(3);
  const std::int64_t step = std::clamp(numbers[2].value_or(1), -axis.size, axis.size);
  if (step == 0) value.fail("the slice '", value.text(), "' has a step of 0");
  const std::int64_t low = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<std::int64_t> given, bool at_top) {
    if (!given) return at_top ? low + axis.size : low;
    return std::clamp(*given < 0 ? *given + axis.size : *given, low, low + axis.size);
  };
  const std::int64_t stop = bound(numbers[1], step > 0);
  Indices indices;
  for (std::int64_t i = bound(numbers[0], step < 0); (stop - i) * step > 0; i += step) {
    indices.push_back(i);
  }
  if (indices.empty()) {
    value.fail("the slice '", value.text(), "' holds none of the ", axis.size, " places on the '",
               axis.name, "' axis");
  }
  return indices;
}

bool is_slice(const Value& value) { return value.text().find(':') != std::string::npos; }

/// An index, a product's name, a slice, or a list of those.
Indices indices_of(const Value& value, const Axis& axis, const Spec& spec) {
  if (value.is_list()) {
    if (value.items().empty()) value.fail("the list for '", axis.name, "' is empty");
    Indices all;
    for (const Value& item : value.items()) {
      std::ranges::copy(indices_of(item, axis, spec), std::back_inserter(all));
    }
    return all;
  }
  if (is_slice(value)) return slice(value, axis);
  if (axis.name == "product" && std::isalpha(static_cast<unsigned char>(value.text()[0])) != 0) {
    const auto found = std::ranges::find(spec.products, value.text());
    if (found != spec.products.end()) return {found - spec.products.begin()};
    value.fail("there is no product '", value.text(), "'; ", suggest(value.text(), spec.products));
  }
  const auto index = parse<std::int64_t>(value);
  if (index < -axis.size || index >= axis.size) {
    value.fail("there is no index ", index, " on the '", axis.name, "' axis, of length ",
               axis.size);
  }
  return {index < 0 ? index + axis.size : index};
}

/// The place in the antenna table of a name, or else of a number.
int antenna_of(const Value& value, const Spec& spec) {
  std::vector<std::string> names;
  std::vector<std::string> numbers;
  for (const Antenna& antenna : spec.require_telescope().antennas) {
    names.push_back(antenna.name);
    numbers.push_back(std::to_string(antenna.number));
  }
  for (const auto* known : {&names, &numbers}) {
    const auto found = std::ranges::find(*known, value.text());
    if (found != known->end()) return static_cast<int>(found - known->begin());
  }
  value.fail("no antenna has the name or number '", value.text(), "'; ",
             suggest(value.text(), names));
}

Indices listed_baselines(const Value& list, const Spec& spec) {
  Indices indices;
  if (list.is_text()) {
    if (list.text() != "auto" && list.text() != "cross") {
      list.fail("'baselines' is auto, cross, or a list of pairs such as [[0, 1], [0, 2]]");
    }
    for (std::int64_t i = 0; i < std::ssize(spec.baselines); ++i) {
      const auto [first, second] = spec.baselines[i];
      if ((first == second) == (list.text() == "auto")) indices.push_back(i);
    }
    return indices;
  }
  for (const Value& pair : list.items()) {
    if (!pair.is_list() || pair.items().size() != 2) {
      pair.fail("a baseline is a pair of antennas: write baselines: [[0, 1], [0, 2]]");
    }
    const Baseline wanted{antenna_of(pair.items()[0], spec), antenna_of(pair.items()[1], spec)};
    const auto found = std::ranges::find(spec.baselines, wanted);
    if (found == spec.baselines.end()) {
      const bool reversed =
          std::ranges::count(spec.baselines, Baseline{wanted.second, wanted.first}) > 0;
      pair.fail("the input has no baseline ", pair.yaml(),
                reversed ? "; it has the conjugate, so swap the two antennas" : "");
    }
    indices.push_back(found - spec.baselines.begin());
  }
  return indices;
}

class Select : public Block {
  Param<Value> axes_{this, "axes",
                     "Per axis, a slice such as \"10:20\" or \"::-1\", a list, or one index, which "
                     "removes the axis",
                     Value{}, live};
  Param<std::vector<Value>> antennas_{
      this,
      "antennas",
      "Names or numbers; of visibilities, it keeps the baselines among them",
      {},
      live};
  Param<Value> baselines_{this, "baselines", "auto, cross, or pairs of antennas", Value{}, live};
  Input<> in_{this, "in", "Any stream", {.scaled = true}};
  Output<> out_{this};

  std::map<std::string, Indices> chosen_;
  Places rows_;  // The input's row for each of the output's. A row is the axes left whole.
  Places rows_in_use_;
  int changes_ = 0;
  std::int64_t row_elements_ = 1;
  Buffer<std::int32_t> sources_;
  WeightPicker picker_;

  [[nodiscard]] Devices devices() const override { return Devices::both; }

  void plan() override {
    const Spec& input = in_.spec();
    require_addressable(input);
    chosen_.clear();
    std::set<std::string> removed;
    for (const std::string& name : axes_->keys()) {
      axes_.require(name != input.frame_axis, "cannot select along '", name,
                    "', which frames count along; give the source a 'start' and a 'duration'");
      const Value& value = axes_->at(name);
      chosen_[name] = indices_of(value, input.axis(name), input);
      if (value.is_text() && !is_slice(value)) removed.insert(name);
    }
    choose_antennas(input);
    axes_.require(!chosen_.empty(), "is missing; give it, 'antennas' or 'baselines'");

    Spec& output = out_.spec() = input;
    for (const auto& [name, indices] : chosen_) select_labels(output, name, indices);
    label_arrangement();
    require_addressable(output);
    if (removed.contains("dm") && !output.axis("dm").coordinates.empty())
      output.attributes[stated::dm] = concat(output.axis("dm").coordinates.front());
    std::erase_if(output.axes, [&](const Axis& axis) { return removed.contains(axis.name); });
    if (removed.contains("baseline")) output.baselines.clear();
    if (output.validity) {
      std::erase_if(output.validity->axes,
                    [&](const auto& name) { return removed.contains(name); });
    }
    out_.own_validity(output.validity);
    find_rows(input);
    if (input.scale) {
      auto scale = std::make_shared<std::vector<float>>(output.elements());
      for (std::int64_t i = 0; i < output.elements(); ++i)
        (*scale)[i] = (*input.scale)[source_of(i)];
      output.scale = std::move(scale);
    }
  }

  // Tells later blocks of a live change, also on an axis that has no labels.
  void label_arrangement() {
    if (changes_ == 0) return;
    const std::string earlier = attribute(in_.spec(), label::arrangement);
    out_.spec().attributes[label::arrangement] =
        concat(earlier, earlier.empty() ? "" : ", ", name(), " ", changes_);
  }

  void choose_antennas(const Spec& input) {
    if (antennas_->empty() && baselines_->is_none()) return;
    const bool pairs = input.find("baseline") != nullptr || !baselines_->is_none();
    const Axis& axis = input.axis(pairs ? "baseline" : "antenna");
    axes_.require(!chosen_.contains(axis.name), "selects along '", axis.name,
                  "' too; use two 'select' blocks");
    Indices listed;
    for (const Value& antenna : *antennas_) {
      listed.push_back(antenna_of(antenna, input));
      antennas_.require(std::ranges::count(listed, listed.back()) == 1, "lists '", antenna.text(),
                        "' twice");
    }
    Indices& chosen = chosen_[axis.name];
    if (!pairs) {
      for (const std::int64_t antenna : listed) {
        antennas_.require(antenna >= axis.offset && antenna < axis.offset + axis.size,
                          "lists an antenna that this share of the stream lacks");
        chosen.push_back(antenna - axis.offset);
      }
      return;
    }
    chosen = baselines_->is_none() ? counting(std::ssize(input.baselines))
                                   : listed_baselines(*baselines_, input);
    const auto lacks = [&](int antenna) { return std::ranges::count(listed, antenna) == 0; };
    std::erase_if(chosen, [&](std::int64_t i) {
      return !listed.empty() &&
             (lacks(input.baselines[i].first) || lacks(input.baselines[i].second));
    });
    if (chosen.empty()) throw ConfigError("none of the input's baselines is selected");
  }

  void find_rows(const Spec& input) {
    row_elements_ = input.elements();
    for (const auto& entry : chosen_)
      row_elements_ = std::min(row_elements_, input.stride(entry.first));
    rows_ = {0};
    for (const Axis& axis : input.axes) {
      const std::int64_t stride = input.stride(axis.name) / row_elements_;
      const auto chosen = chosen_.find(axis.name);
      if (chosen != chosen_.end()) {
        extend(rows_, chosen->second, stride);
      } else if (stride > 0) {
        extend(rows_, counting(axis.size), stride);
      }
    }
  }

  [[nodiscard]] std::int64_t source_of(std::int64_t element) const {
    return (rows_[element / row_elements_] * row_elements_) + (element % row_elements_);
  }

  void prepare() override { update(); }
  void begin_sequence() override { update(); }
  void update() override {
    if (!rows_in_use_.empty() && rows_ != rows_in_use_) ++changes_;
    label_arrangement();
    refill(sources_, executor(), rows_in_use_ = rows_);
    const Spec& input = in_.spec();
    if (!input.validity) return;
    Places samples = first_elements(out_.spec());
    for (std::int32_t& sample : samples) sample = static_cast<std::int32_t>(source_of(sample));
    picker_.set(executor(), input, samples, input.validity->run * input.elements());
  }

  template <class Word>
  void gather(Step& step, std::int64_t row_bytes) {
    const std::span<std::byte> out = step.write_bytes(out_);
    constexpr auto word_bytes = static_cast<std::int64_t>(sizeof(Word));
    for_each(
        executor(), std::ssize(out) / word_bytes,
        Gather<Word>{reinterpret_cast<const Word*>(step.read_bytes(in_).data()),
                     reinterpret_cast<Word*>(out.data()), sources_.data(), row_bytes / word_bytes,
                     in_.spec().elements() / row_elements_, std::ssize(rows_)});
  }

  void copy_rows(Step& step, std::int64_t row_bytes) {
    const std::int64_t input_bytes = in_.spec().bytes();
    std::byte* to = step.write_bytes(out_).data();
    const std::byte* from = step.read_bytes(in_).data();
    for (std::int64_t frame = 0; frame < step.frames(in_); ++frame, from += input_bytes) {
      for (const std::int32_t row : rows_)
        to = std::copy_n(from + (row * row_bytes), row_bytes, to);
    }
  }

  void process(Step& step) override {
    const std::int64_t row_bytes = row_elements_ * size_of(in_.spec().dtype);
    if (!device().is_gpu() && row_bytes != 1 && row_bytes != 4) {
      copy_rows(step, row_bytes);
    } else if (row_bytes % sizeof(Bytes16) == 0) {
      gather<Bytes16>(step, row_bytes);
    } else if (row_bytes % sizeof(std::uint32_t) == 0) {
      gather<std::uint32_t>(step, row_bytes);
    } else {
      gather<std::uint8_t>(step, row_bytes);
    }
    picker_.run(executor(), step, in_, out_);
  }
};

}  // namespace

FRINGE_BLOCK(Select, "select", "Keeps some places on a frame's axes, in any order");

}  // namespace fringe::arrays
