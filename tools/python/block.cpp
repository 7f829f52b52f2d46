// A block whose methods are Python's. Its driver (fringe/_driver.py) declares parameters and ports
// through a Host, and is then called for each method, with the GIL.
#include <cmath>
#include <deque>

#include "core/block/scripts.h"
#include "fringe/kit/source_params.h"
#include "tools/python/window.h"

namespace fringe::python {
namespace {

/// An object that any thread may copy and drop.
using Shared = std::shared_ptr<PyObject>;

Shared share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

/// Keeps Python's state for a block's thread. Making one for each step would be slow, and would
/// lose what libraries keep for each thread, such as CuPy's current stream.
struct ThreadState {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyThreadState* state = PyEval_SaveThread();

  ~ThreadState() {
    if (Py_IsInitialized() == 0) return;
    PyEval_RestoreThread(state);
    PyGILState_Release(gil);
  }
};
thread_local std::unique_ptr<ThreadState> thread_state;

/// Runs `work` with the GIL. A Python exception becomes an Error, with its traceback.
template <class Work>
void in_python(const Work& work) {
  const nb::gil_scoped_acquire gil;
  const bool before = std::exchange(in_block, true);
  const auto restore = [before](bool* flag) { *flag = before; };
  const std::unique_ptr<bool, decltype(restore)> guard(&in_block, restore);
  try {
    work();
  } catch (const nb::python_error& error) {
    const auto [text, described_badly] = nb::cast<std::pair<std::string, bool>>(
        nb::module_::import_("fringe._driver").attr("explain")(error.value()));
    if (described_badly) throw ConfigError(text);
    throw Error(text);
  }
}

class PythonBlock;

/// The block as its driver sees it, which may outlive it.
struct Host {
  PythonBlock* block = nullptr;

  PythonBlock* operator->() const {
    if (block == nullptr) throw Error("this block's pipeline is gone");
    return block;
  }
};

class PythonParam : public ParamBase {
 public:
  PythonParam(ParamSet* owner, Info info, const nb::object& driver)
      : ParamBase(owner, std::move(info)), driver_(driver) {}

 private:
  void read(const Value& value) override {
    in_python([&] { driver_.attr("assign")(info().name, Value(value)); });
  }

  const nb::object& driver_;
};

/// What process() gets for one port.
struct Argument {
  std::size_t place;
  Window* window;
  nb::object dtype, frame_shape;
  std::int64_t frames = -1;  ///< Of the last step, whose `shape` is kept.
  nb::object shape = {};
};

class PythonBlock : public Block, public detail::OnCpuUnlessAsked {
 public:
  explicit PythonBlock(nb::handle make_driver) {
    in_python([&] {
      nb::object host = nb::cast(Host{this});
      host_ = share(host);
      driver_ = make_driver(host);
    });
  }
  ~PythonBlock() override {
    const nb::gil_scoped_acquire gil;
    nb::cast<Host&>(nb::handle(host_.get())).block = nullptr;
    arguments_.clear();
    method_.reset();
    driver_.reset();
  }

  static void bind(nb::module_& module);

 private:
  [[nodiscard]] Devices devices() const override { return devices_.value_or(Devices::both); }
  [[nodiscard]] bool prefers_cpu() const override { return !devices_; }

  void call(const char* method) {
    in_python([&] { driver_.attr(method)(); });
  }
  void plan() override {
    try {
      call("plan");
    } catch (const Error&) {
      if (!request_) throw;
    }
    if (request_) std::rethrow_exception(std::exchange(request_, nullptr));
  }
  void prepare() override {
    thread_state = std::make_unique<ThreadState>();
    call("prepare");
  }
  void start() override { call("start"); }
  void begin_sequence() override { call("begin_sequence"); }
  void update() override { call("update"); }
  void close() override {
    // It goes before the run has ended, since the interpreter may exit right after that.
    const std::unique_ptr<ThreadState> last = std::move(thread_state);
    call("close");
  }
  void process(Step& step) override { take(step, arguments_.empty() ? "process" : nullptr); }
  void end_sequence(Step& step) override { take(step, "end_sequence"); }

  // Where a span lies, and its frames. The inputs come first.
  [[nodiscard]] std::pair<Address, std::int64_t> span(std::size_t place) const {
    if (place < inputs_.size())
      return {address_of(step().read_bytes(inputs_[place]).data()), step().frames(inputs_[place])};
    const OutputPort& port = *outputs_.at(place - inputs_.size());
    return {address_of(step().write_bytes(port).data()), step().frames(port)};
  }

  // A step with no Python in it but the user's: the driver would take several times as long.
  void take_directly() {
    nb::list arrays;
    for (Argument& each : arguments_) {
      const auto [address, frames] = span(each.place);
      if (std::exchange(each.frames, frames) != frames)
        each.shape = nb::make_tuple(frames) + each.frame_shape;
      arrays.append(each.window->open(address, each.shape, each.dtype));
    }
    const nb::object made = nb::steal(PyObject_Vectorcall(
        method_.ptr(), PySequence_Fast_ITEMS(arrays.ptr()), arguments_.size(), nullptr));
    if (!made.is_valid()) throw nb::python_error();
    if (!made.is_none()) driver_.attr("produce")(made, arrays);
  }

  void take(Step& step, const char* method) {
    step_ = &step;
    const auto forget = [](Step** held) { *held = nullptr; };
    const std::unique_ptr<Step*, decltype(forget)> guard(&step_, forget);
    in_python([&] {
      const auto close_windows = [this] {
        for (Window* window : windows_) window->close();
      };
      try {
        method == nullptr ? take_directly() : void(driver_.attr(method)());
      } catch (...) {
        close_windows();
        throw;
      }
      close_windows();
    });
  }

  // A request to the planner is thrown through plan(), and has to get past Python's frames.
  template <class Ask>
  void request(const Ask& ask) {
    try {
      ask();
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      request_ = std::current_exception();
      PyErr_SetNone(PyExc_GeneratorExit);
      throw nb::python_error();
    }
  }

  [[nodiscard]] Step& step() const {
    if (step_ == nullptr) throw Error("that is only for process() and end_sequence()");
    return *step_;
  }
  [[nodiscard]] const InputPort& input(int index) const { return inputs_.at(index); }
  [[nodiscard]] OutputPort& output(int index) const { return *outputs_.at(index); }
  [[nodiscard]] RecordOutput& records(int index) const {
    return static_cast<RecordOutput&>(output(index));
  }

  // `at` counts the first input's frames, or a source's own. For records it is their offset_s.
  [[nodiscard]] Time time_at(double at) const {
    if (!std::isfinite(at)) throw Error("a record's time is not finite");
    const Spec& spec = inputs_.empty() ? source_spec_ : inputs_.front().spec();
    if (spec.records) return spec.records->start.plus(at);
    const Clock& clock = spec.require_clock();
    const double whole = std::floor(at);
    return clock.time_of(static_cast<std::int64_t>(whole)).plus((at - whole) / clock.rate.value());
  }

  static void bind_declarations(nb::class_<Host>& host);
  static void bind_planning(nb::class_<Host>& host);
  static void bind_steps(nb::class_<Host>& host);

  Shared host_;
  nb::object driver_;
  nb::object method_;
  std::vector<Argument> arguments_;
  std::vector<Window*> windows_;  // The driver owns them.
  std::optional<Devices> devices_;
  std::deque<PythonParam> params_;
  std::optional<SourceParams> source_;
  Spec source_spec_;
  std::optional<OutputFile> file_;
  std::deque<InputPort> inputs_;
  std::deque<Output<>> frame_outputs_;
  std::deque<RecordOutput> record_outputs_;
  std::vector<OutputPort*> outputs_;
  std::deque<Counter> counters_;
  std::exception_ptr request_;
  Step* step_ = nullptr;
};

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

}  // namespace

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
