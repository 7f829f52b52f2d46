// A block whose methods are Python's. Its driver (fringe/_driver.py) declares parameters and ports
// through a Host (host.cpp), and is then called for each method, with the GIL.
#pragma once

#include <cmath>
#include <deque>

#include "core/block/scripts.h"
#include "fringe/kit/source_params.h"
#include "tools/python/window.h"

namespace fringe::python {

/// An object that any thread may copy and drop.
using Shared = std::shared_ptr<PyObject>;

inline Shared share(nb::handle object) {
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
inline thread_local std::unique_ptr<ThreadState> thread_state;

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

}  // namespace fringe::python
