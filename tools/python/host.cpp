// What a block in Python may ask of the C++ interface: to declare, to plan, and within a step.
#include "tools/python/block.h"

namespace fringe::python {

using Text = const std::string&;
using Words = const std::vector<std::string>&;
using Count = std::int64_t;

void PythonBlock::bind_declarations(nb::class_<Host>& host) {
  host.def("add_param",
           [](Host& self, Text name, Text doc, Text type, bool required, Text shown, bool is_live) {
             self->params_.emplace_back(self.block,
                                        ParamBase::Info{name, doc, type, required, shown,
                                                        is_live ? live : Liveness::fixed},
                                        self->driver_);
           })
      .def("add_output_file",
           [](Host& self, Text doc) { self->file_.emplace(self.block, doc.c_str()); })
      .def("add_source_params", [](Host& self) { self->source_.emplace(self.block); })
      .def("add_input",
           [](Host& self, Text name, Text doc, bool scaled, bool absent, bool records, bool held) {
             self->inputs_.emplace_back(
                 self.block, name, doc,
                 Accepts{.scaled = scaled, .absent = absent, .records = records, .held = held},
                 std::nullopt);
           })
      .def("add_output",
           [](Host& self, Text name, Text doc, bool records) {
             records ? self->outputs_.push_back(
                           &self->record_outputs_.emplace_back(self.block, name, doc))
                     : self->outputs_.push_back(
                           &self->frame_outputs_.emplace_back(self.block, name, doc));
           })
      .def("add_counter", [](Host& self, Text name,
                             Text doc) { self->counters_.emplace_back(self.block, name, doc); })
      .def("set_devices",
           [](Host& self, int devices) { self->devices_ = static_cast<Devices>(devices); })
      .def("name", [](Host& self) { return self->name(); })
      .def("gpu", [](Host& self) { return self->device().gpu_index; })
      .def("stream", [](Host& self) { return address_of(self->executor().stream()); })
      .def("gulp", [](Host& self) { return self->gulp(); })
      .def("completed", [](Host& self) { return self->completed(); })
      .def("output_file", [](Host& self) { return *self->file_.value(); })
      .def("warn", [](Host& self, Text text) { self->warn(text); })
      .def("count",
           [](Host& self, int index, Count amount) { self->counters_.at(index).add(amount); });
}

void PythonBlock::bind_planning(nb::class_<Host>& host) {
  host.def("input_spec",
           [](Host& self, int port) {
             return self->input(port).connected() ? std::optional(self->input(port).spec())
                                                  : std::nullopt;
           })
      .def("output_spec", [](Host& self, int port) { return Spec(self->output(port).spec()); })
      .def("set_output_spec",
           [](Host& self, int port, const Spec& spec) { self->output(port).spec() = spec; })
      .def("describe_source",
           [](Host& self, Spec spec) {
             SourceParams::Defaults defaults;
             if (spec.clock) defaults = {spec.clock->rate, spec.clock->start};
             const Spec given = spec;
             self->source_.value().describe(spec, defaults);
             if (!spec.band) spec.band = given.band;
             if (given.clock && spec.clock->start == given.clock->start &&
                 spec.clock->rate == given.clock->rate) {
               spec.clock = given.clock;
               spec.attributes = given.attributes;
             }
             return self->source_spec_ = spec;
           })
      .def("require_types",
           [](Host& self, int port, Words names) {
             std::vector<DType> types(names.size());
             std::ranges::transform(names, types.begin(), parse_dtype);
             self->request([&] { self->input(port).require_types(types); });
           })
      .def("require_order",
           [](Host& self, int port, Words axes) {
             self->request([&] { self->input(port).require_order(axes); });
           })
      .def("require_finite",
           [](Host& self, int port) { self->request([&] { self->input(port).require_finite(); }); })
      .def("set_overlap", [](Host& self, Count frames) { self->set_overlap(frames); })
      .def("keep_tail", [](Host& self) { self->set_tail(Tail::keep); })
      .def("set_gulp_multiple", [](Host& self, Count frames) { self->set_gulp_multiple(frames); })
      .def("prefer_gulp", [](Host& self, Count frames) { self->prefer_gulp(frames); })
      .def("set_ratio",
           [](Host& self, int port, Count out, Count in) { self->output(port).set_ratio(out, in); })
      .def("accumulates",
           [](Host& self, int port, Count frames) { self->output(port).accumulates(frames); })
      .def("set_time_offset",
           [](Host& self, int port, double frames) {
             self->output(port).set_time_offset(Rational::from_double(frames));
           })
      .def("mixes", [](Host& self, int port, Text axis) { self->output(port).mixes(axis); })
      .def("may_be_non_finite",
           [](Host& self, int port) { self->output(port).may_be_non_finite(); })
      .def("has_weights",
           [](Host& self, int port, Words axes, Count run, bool own) {
             own ? self->output(port).own_validity(Validity{axes, run})
                 : self->output(port).refines_validity({axes, run});
           })
      .def("set_records", [](Host& self, int port, const nb::list& given, Count lag,
                             Count duration) {
        std::vector<Records::Column> columns;
        for (const nb::handle each : given) {
          columns.push_back({nb::cast<std::string>(each[0]), nb::cast<std::string>(each[1]),
                             nb::cast<bool>(each[2]), nb::cast<std::vector<std::string>>(each[3])});
        }
        self->records(port).set_columns(columns);
        self->records(port).set_lag(lag);
        if (duration > 0) self->records(port).set_duration(duration);
      });
}

void PythonBlock::bind_steps(nb::class_<Host>& host) {
  host.def("first_frame",
           [](Host& self, int port, bool is_input) {
             return is_input ? self->step().first_frame(self->input(port))
                             : self->step().first_frame(self->output(port));
           })
      .def("span", [](Host& self, std::size_t place) { return self->span(place); })
      .def("close_after_steps",
           [](Host& self, Window& window) { self->windows_.push_back(&window); })
      .def("call_directly",
           [](Host& self, nb::handle method, const nb::list& arguments) {
             self->method_ = nb::borrow(method);
             for (const nb::handle each : arguments)
               self->arguments_.push_back(
                   {nb::cast<std::size_t>(each[0]), nb::cast<Window*>(each[1]), each[2], each[3]});
           })
      .def("is_fresh",
           [](Host& self, int port) { return self->step().is_fresh(self->input(port)); })
      .def("weights",
           [](Host& self, int port) {
             const Weights weights = self->step().weights(self->input(port));
             return std::pair(address_of(weights.data), weights.phase);
           })
      .def("write_weights",
           [](Host& self, int port) {
             const std::span<float> weights = self->step().write_weights(self->output(port));
             return std::pair(address_of(weights.data()), std::ssize(weights));
           })
      .def("produced", [](Host& self, int port,
                          Count frames) { self->step().produced(self->output(port), frames); })
      .def("finish", [](Host& self) { self->step().finish(); })
      .def("end_sequence", [](Host& self) { self->step().end_sequence(); })
      .def("sleep",
           [](Host& self, double seconds) {
             Step& step = self->step();
             const std::chrono::nanoseconds time(std::llround(1e9 * std::min(seconds, 1e9)));
             const nb::gil_scoped_release released;
             return step.sleep_until(std::chrono::steady_clock::now() + time);
           })
      .def("then",
           [](Host& self, nb::handle action) {
             self->step().then(
                 [held = share(action)] { in_python([&] { nb::handle(held.get())(); }); });
           })
      .def("add_record",
           [](Host& self, int port, double at, const std::vector<double>& values) {
             self->records(port).add(self->time_at(at), values);
           })
      .def("reach",
           [](Host& self, int port, double at) { self->records(port).reach(self->time_at(at)); });
}

void PythonBlock::bind(nb::module_& module) {
  nb::class_<Host> host(module, "Host");
  bind_declarations(host);
  bind_planning(host);
  bind_steps(host);
}

std::function<std::unique_ptr<Block>()> block_maker(nb::handle make_driver) {
  return [held = share(make_driver)] { return std::make_unique<PythonBlock>(held.get()); };
}

void bind_blocks(nb::module_& module) {
  PythonBlock::bind(module);
  detail::set_script_loader([](const std::string& path) {
    in_python([&] {
      nb::module_::import_("fringe._plugins").attr("load")(nb::bytes(path.data(), path.size()));
    });
  });
}

}  // namespace fringe::python
