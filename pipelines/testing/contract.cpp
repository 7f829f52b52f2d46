// check_contract(): tests blocks against the stream contract without knowing what they compute.
//
// Every check changes a part of the input and looks at which results change. Those must carry that
// part's labels; none may be unflagged if the part was flagged; and none may also change with a
// part that lies beyond a gap or a change of labels. Records come and go with the samples, so
// they are compared as lists, over a stretch of time.
#include <algorithm>
#include <set>

#include "core/stream/gain_table.h"
#include "fringe/cells.h"
#include "pipelines/testing/described.h"
#include "pipelines/testing/identity.h"

namespace fringe::testing {
namespace {

// Every byte of a sample is set to one of these.
constexpr std::byte zero{0};
constexpr std::byte huge{0x7F};
constexpr std::byte not_a_number{0xFF};

/// Says whether an element of a frame of the input is in some part of it.
using Part = std::function<bool(std::int64_t frame, std::int64_t element)>;

Recording filled(Recording input, const Part& part, std::byte with) {
  const std::int64_t size = size_of(input.spec.dtype);
  const std::int64_t elements = input.spec.elements();
  for (std::int64_t i = 0; i < input.frames * elements; ++i) {
    if (part(i / elements, i % elements)) std::fill_n(input.bytes.begin() + (i * size), size, with);
  }
  return input;
}

/// The part must be whole cells and runs of the validity.
Recording weighted(Recording input, const Validity& validity, const Part& part, float weight) {
  input.spec.validity = validity;
  const CellMap map = CellMap::of(input.spec);
  const std::int64_t cells = input.spec.cells();
  input.weights.assign(ceil_div(input.frames, validity.run) * cells, 1);
  for (std::int64_t frame = 0; frame < input.frames; ++frame) {
    for (std::int64_t element = 0; element < input.spec.elements(); ++element) {
      if (part(frame, element))
        input.weights[(frame / validity.run * cells) + map.cell(element)] = weight;
    }
  }
  return weight == 0 ? filled(std::move(input), part, zero) : input;
}

/// From its second step on, labels the stream as that of other antennas.
class Relabel : public Block {
  Input<> in_{this, "in", "", {.scaled = true}};
  Output<> out_{this};
  bool relabelled_ = false;

  void plan() override {
    Spec& spec = out_.spec() = in_.spec();
    out_.forwards();
    if (!relabelled_) return;
    spec.attributes[label::arrangement] = "another";
    if (!spec.telescope) return;
    auto telescope = std::make_shared<Telescope>(*spec.telescope);
    for (Antenna& antenna : telescope->antennas) antenna.enu_m[0] += 1;
    spec.telescope = std::move(telescope);
  }

  void process(Step& step) override {
    if (step.first_frame(in_) > 0 && !std::exchange(relabelled_, true)) step.revise();
    step.forward(in_, out_);
  }
};

/// Every result of one run, sequence after sequence.
struct Results {
  struct Sample {
    cf64 value;
    float weight;
    const Spec* spec;
    std::int64_t element;

    [[nodiscard]] bool finite() const { return std::isfinite(std::abs(value)); }
  };

  std::vector<Recording> sequences;
  std::vector<Sample> samples;

  explicit Results(std::vector<Recording> output) : sequences(std::move(output)) {
    for (const Recording& each : sequences) {
      const std::int64_t elements = each.spec.elements();
      for (std::int64_t i = 0; const cf64 value : each.values()) {
        samples.push_back(
            {value, each.weight(i / elements, i % elements), &each.spec, i % elements});
        ++i;
      }
    }
  }

  [[nodiscard]] bool are_records() const { return !sequences.empty() && sequences[0].spec.records; }

  /// Whether both have the same records, of those whose times are `wanted`.
  [[nodiscard]] bool same_records(const Results& other,
                                  const std::function<bool(Time)>& wanted = {}) const {
    const auto values = [&](const Results& results) {
      std::vector<double> kept;
      bool is_wanted = true;
      for (const auto& [value, weight, spec, column] : results.samples) {
        if (column == 0 && wanted) is_wanted = wanted(spec->records->start.plus(value.real()));
        if (is_wanted) kept.push_back(value.real());
      }
      return kept;
    };
    return std::ranges::equal(values(*this), values(other), [](double a, double b) {
      return a == b || std::abs(a - b) <= 1e-5 * std::abs(a) || (std::isnan(a) && std::isnan(b));
    });
  }
};

class Contract {
 public:
  Contract(const std::string& blocks, std::optional<Recording> input, RunOptions options,
           std::function<std::string(const std::string&)> read_back)
      : blocks_(blocks),
        input_(std::move(input)),
        options_(std::move(options)),
        read_back_(std::move(read_back)),
        clean_(try_on(inputs())) {
    for (const Sample& sample : clean_.samples) {
      if (sample.finite()) tolerance_ = std::max(tolerance_, 1e-3 * std::abs(sample.value));
    }
  }

  void check() {
    rule_ = "Results do not depend on the gulp";
    if (!clean_.samples.empty() && !read_back_) run_at_gulps(blocks_, inputs(), options_, {3, 64});
    rule_ = "Not finite is flagged";
    for (const Sample& sample : clean_.samples) {
      require(sample.weight != 0 || sample.value == cf64{}, "a missing sample is not zero");
      require(input_ || sample.finite() || !sample.spec->finite,
              "a source that says 'finite' gave NaN");
    }
    if (!input_) return;
    check_non_finite();
    check_labels();
    const std::vector<std::string> axes = input_->spec.axis_names();
    check_weights({axes, 1});
    check_weights({{axes.begin(), axes.begin() + (axes.empty() ? 0 : 1)}, 4});
    check_breaks();
    check_night();
    check_nothing_invented();
  }

  [[nodiscard]] const std::string& rule() const { return rule_; }

 private:
  using Sample = Results::Sample;

  [[nodiscard]] std::vector<Recording> inputs() const {
    return input_ ? std::vector{*input_} : std::vector<Recording>{};
  }

  template <class... Parts>
  static void require(bool holds, const Parts&... parts) {
    if (!holds) throw Error(parts...);
  }

  Results try_on(std::vector<Recording> input, std::int64_t relabel_at = 0) {
    Description description = describe_blocks(blocks_);
    if (relabel_at > 0) {
      Value settings(Value::Kind::map);
      settings.set("gulp", concat(relabel_at));
      description.blocks.insert(description.blocks.begin(),
                                {"relabel", settings, [] { return std::make_unique<Relabel>(); }});
    }
    RunOptions options = options_;
    if (!options.output_dir.empty()) options.output_dir += concat("/", runs_++);
    Result result = run_described(description, std::move(input), options);
    if (read_back_) result = run(read_back_(options.output_dir));
    return Results(std::move(result.sequences));
  }

  [[nodiscard]] bool same(const Sample& a, const Sample& b) const {
    return a.finite() ? std::abs(a.value - b.value) <= tolerance_ : !b.finite();
  }

  /// The results that count in both runs, and differ.
  [[nodiscard]] std::set<std::size_t> changed(const Results& before, const Results& after) const {
    require(before.samples.size() == after.samples.size(),
            "the number of results depends on the samples");
    std::set<std::size_t> places;
    for (std::size_t i = 0; i < before.samples.size(); ++i) {
      const Sample& a = before.samples[i];
      if (a.weight > 0 && after.samples[i].weight > 0 && !same(a, after.samples[i]))
        places.insert(i);
    }
    return places;
  }

  /// Some cells, at the very start and again in the middle.
  [[nodiscard]] Part patch(const Validity& validity) const {
    Spec spec = input_->spec;
    spec.validity = validity;
    const std::int64_t length = round_up(input_->frames / 16, validity.run);
    return [=, map = CellMap::of(spec), cells = spec.cells()](std::int64_t frame,
                                                              std::int64_t element) {
      return (frame / length == 0 || frame / length == 8) &&
             (cells == 1 || map.cell(element) % 5 == 1);
    };
  }

  void check_labels() {
    rule_ = "Labels travel";
    const Spec& input = input_->spec;
    for (const std::string axis : {"antenna", "baseline", "channel", "pol", "product"}) {
      if (input.size(axis) < 2 || clean_.are_records()) continue;
      const Identity source(input, input.stride(axis));
      const Part second = [&](auto /*frame*/, auto element) {
        return index_on(input, axis, element) == 1;
      };
      std::set<std::int64_t> places;
      bool labelled = true;
      for (const std::size_t i : changed(clean_, try_on({filled(*input_, second, zero)}))) {
        const auto& [value, weight, spec, element] = clean_.samples[i];
        const Identity result(*spec, element);
        // Gains are solved for together, so that each comes of every antenna and channel.
        require(spec->attributes.contains(solved::feeds) || result.may_come_of(source, axis),
                "element ", element, " of ", spec->shape_text(), " comes of the input's second ",
                axis, ", but is labelled as another");
        places.insert(index_on(*spec, axis, element));
        labelled = result.tells(axis) || spec->size(axis) == 1 || axis == "product";
      }
      require(labelled || places.size() > 1 || !source.tells(axis), "the '", axis,
              "' axis has lost its labels");
    }
    for (const Recording& each : clean_.sequences) {
      const Spec& output = each.spec;
      require(output.clock || output.records, "the clock is lost");
      require(output.telescope || !input.telescope || output.find("antenna") != nullptr,
              "the telescope is lost");
      require(output.phase_center || !input.phase_center ||
                  output.attributes.contains(label::phased_by) || output.find("beam") != nullptr,
              "the phase centre is lost");
      require(
          output.attributes.contains(label::source) || !input.attributes.contains(label::source),
          "the source's name is lost");
    }
  }

  void check_weights(const Validity& validity) {
    rule_ = "Weights travel";
    const Part part = patch(validity);
    const Recording flagged = weighted(*input_, validity, part, -1);
    const Results expected = try_on({flagged});
    for (const std::byte with : {huge, not_a_number}) {
      const Results found = try_on({filled(flagged, part, with)});
      if (expected.are_records() || found.are_records()) {
        require(expected.same_records(found), "a flagged sample changes the records");
        continue;
      }
      require(changed(expected, found).empty(),
              "a flagged sample changes a result that is not flagged");
      require(
          std::ranges::equal(expected.samples, found.samples, {}, &Sample::weight, &Sample::weight),
          "a flagged sample's value changes a weight");
    }
    const Results missing = try_on({weighted(*input_, validity, part, 0)});
    if (missing.are_records()) {
      require(expected.same_records(missing), "a missing sample changes the records");
    } else {
      for (const std::size_t i : changed(expected, missing))
        require(missing.samples[i].weight < 1, "a missing sample changes a result of full weight");
    }
    const Part all = [](auto /*frame*/, auto /*element*/) { return true; };
    for (const Sample& sample :
         try_on({weighted(*input_, validity, all, validity.run == 1 ? -1 : 0)}).samples) {
      require(sample.weight <= 0, "a result has weight, though none of the input has");
    }
  }

  // NaN may stay NaN, since that hides nothing. But it must not become a number that counts.
  void check_non_finite() {
    if (is_integer(input_->spec.dtype)) return;
    const Validity validity{input_->spec.axis_names()};
    const Part part = patch(validity);
    Recording spoilt = filled(*input_, part, not_a_number);
    spoilt.spec.finite = false;
    const Results flagged = try_on({weighted(spoilt, validity, part, -1)});
    const Results found = try_on({spoilt});
    if (found.are_records())
      return require(flagged.same_records(found), "NaN gives other records than a flag does");
    for (const std::size_t i : changed(clean_, found)) {
      const Sample& sample = found.samples[i];
      require(sample.finite() ? flagged.samples[i].weight > 0 && same(flagged.samples[i], sample)
                              : !sample.spec->finite,
              "NaN in the input changes a result that is not flagged");
    }
  }

  void check_breaks() {
    rule_ = "One frame, one state";
    const std::int64_t at = (input_->frames * 3 / 8) + 1;
    const auto reaches_across = [&](const Recording& input, const Results& whole,
                                    std::int64_t relabel_at) {
      const auto without = [&](bool early) {
        const Part side = [&](auto frame, auto /*element*/) { return (frame < at) == early; };
        return try_on({filled(input, side, zero)}, relabel_at);
      };
      if (whole.are_records()) {
        const Time border =
            input_->spec.clock->middle_of(at - 1).plus(0.25 / input_->spec.clock->rate.value());
        return !whole.same_records(without(true), [&](Time time) { return border < time; }) ||
               !whole.same_records(without(false), [&](Time time) { return time < border; });
      }
      const std::set<std::size_t> early = changed(whole, without(true));
      return std::ranges::any_of(changed(whole, without(false)),
                                 [&](std::size_t i) { return early.contains(i); });
    };
    require(!reaches_across(*input_, try_on({*input_}, at), at),
            "a result mixes frames whose labels differ");

    Recording gapped = *input_;
    std::vector<Time> times(gapped.frames);
    for (std::int64_t frame = 0; frame < gapped.frames; ++frame) {
      times[frame] = gapped.spec.clock->time_of(frame).plus(frame < at ? 0 : 60);
    }
    gapped.spec.clock->times = std::make_shared<const std::vector<Time>>(std::move(times));
    // A block that gives a frame for each frame may carry an estimate over a gap.
    if (clean_.sequences.size() == 1 && !clean_.are_records() &&
        clean_.sequences[0].frames == gapped.frames)
      return;
    try {
      require(!reaches_across(gapped, try_on({gapped}), 0), "a result reaches across a gap");
    } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch): to refuse is as good.
    }
  }

  void check_night() {
    rule_ = "The night goes on";
    const Part none = [](auto /*frame*/, auto /*element*/) { return false; };
    const Recording whole = weighted(*input_, {}, none, 0);
    Recording later = whole;
    later.spec.clock->start = whole.spec.clock->time_of(whole.frames).plus(60);
    const Recording lost = weighted(*input_, {}, std::not_fn(none), 0);
    const Results found = try_on({whole, lost, later});
    const auto count = [](const Results& results) {
      return std::ranges::count_if(results.samples,
                                   [](const Sample& each) { return each.weight != 0; });
    };
    require(10 * count(found) >= 18 * count(clean_),
            "an outage and a restart cost data that they did not touch");
  }

  void check_nothing_invented() {
    rule_ = "Unknown means no";
    Recording bare = *input_;
    bare.spec = {.dtype = bare.spec.dtype,
                 .axes = bare.spec.axes,
                 .clock = bare.spec.clock,
                 .scale = bare.spec.scale};
    try {
      for (const Recording& each : try_on({bare}).sequences) {
        const Spec& output = each.spec;
        require(!output.band && (!output.telescope || options_.telescope) && !output.phase_center &&
                    !output.attributes.contains(label::units) &&
                    !output.attributes.contains(label::source),
                "the output has labels that the input lacked");
      }
    } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch): to refuse is as good.
    }
  }

  const std::string& blocks_;
  std::optional<Recording> input_;
  RunOptions options_;
  std::function<std::string(const std::string&)> read_back_;
  int runs_ = 0;
  Results clean_;
  double tolerance_ = 0;
  std::string rule_;
};

}  // namespace

void check_contract(const std::string& blocks, const std::optional<Recording>& input,
                    const RunOptions& options,
                    const std::function<std::string(const std::string&)>& read_back) {
  RunOptions small = options;
  if (small.gulp == 0) small.gulp = 32;  // Several steps, and rings that are quick to make.
  Contract contract(blocks, input, small, read_back);
  try {
    contract.check();
  } catch (const std::exception& error) {
    throw Error("the rule '", contract.rule(), "' is broken: ", describe(error));
  }
}

}  // namespace fringe::testing
