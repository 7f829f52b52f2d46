// Binds Description and Pipeline.
#include "fringe/pipeline.h"

#include "core/text/held_log.h"
#include "tools/cli/commands.h"
#include "tools/python/bindings.h"

namespace fringe::python {
namespace {

/// Ends a pipeline without the GIL, which its blocks may need in order to stop.
struct Running {
  std::unique_ptr<Pipeline> pipeline;
  /// Each stream that Python asks for makes a new plan. Only the one that runs gives its warnings.
  detail::HeldLog::Lines warnings;

  Running(const Description& description, const PipelineOptions& options) {
    const nb::gil_scoped_release released;
    const detail::HeldLog held(warnings);
    pipeline = std::make_unique<Pipeline>(description, options);
  }
  ~Running() {
    const nb::gil_scoped_release released;
    pipeline.reset();
  }
  void start() {
    for (const auto& [level, line] : std::exchange(warnings, {})) log(level, line);
    pipeline->start();
  }
  Pipeline* operator->() const { return pipeline.get(); }
};

nb::str lenient(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void bind_description(nb::module_& module) {
  using Overrides = const std::vector<std::string>&;
  nb::class_<Description>(module, "Description")
      .def_static("load", &Description::load, WithoutGil())
      .def_static("parse",
                  [](const std::string& yaml, Overrides overrides, const std::string& origin) {
                    return Description::parse(yaml, overrides, {origin});
                  })
      .def_ro("plugins", &Description::plugins)
      .def("names", &Description::block_names)
      .def("kind", [](const Description& self, int block) { return self.blocks.at(block).kind; })
      .def("set", [](Description& self, int block, const std::string& key,
                     const Value& value) { self.blocks.at(block).settings.set(key, value); })
      .def("provide",
           [](Description& self, int block, nb::handle make_driver) {
             self.blocks.at(block).make = block_maker(make_driver);
           })
      .def("extended", [](Description self, const std::string& kind, const Value& settings) {
        self.blocks.push_back({kind, settings});
        return self;
      });
}

}  // namespace

void bind_pipelines(nb::module_& module) {
  bind_description(module);
  nb::class_<Report>(module, "Report")
      .def("json", [](const Report& report) { return lenient(report.json()); })
      .def("summary", [](const Report& report) { return lenient(report.summary()); })
      .def("progress_text", cli::progress_text);
  nb::class_<PipelineOptions>(module, "Options")
      .def(
          nb::init<std::string, std::string, bool, std::string, std::string, double, bool, bool>());
  nb::class_<Running>(module, "Pipeline")
      .def(nb::init<const Description&, const PipelineOptions&>())
      .def("plan_text", [](Running& self) { return lenient(self->plan_text()); })
      .def("spec",
           [](Running& self, const std::string& output) { return Spec(self->spec(output)); })
      .def("monitor_address", [](Running& self) { return self->monitor_address(); })
      .def("start", &Running::start, WithoutGil())
      .def(
          "wait_for",
          [](Running& self, double seconds) {
            return self->wait_for(
                std::chrono::nanoseconds(static_cast<std::int64_t>(1e9 * seconds)));
          },
          WithoutGil())
      .def(
          "wait", [](Running& self) { return self->wait(); }, WithoutGil())
      .def(
          "report", [](Running& self) { return self->report(); }, WithoutGil())
      .def(
          "drain", [](Running& self) { self->drain(); }, WithoutGil())
      .def(
          "abort", [](Running& self) { self->abort(); }, WithoutGil())
      .def(
          "set",
          [](Running& self, const std::string& block, const std::string& param, const Value& value,
             const Value& at) {
            self->set(block, param, value,
                      at.is_none() ? std::nullopt : std::optional(parse<Time>(at)));
          },
          WithoutGil());
}

}  // namespace fringe::python
