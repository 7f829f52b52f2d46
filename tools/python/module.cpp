// The module fringe._core: its errors, and what belongs to the whole program.
#include "core/block/scripts.h"
#include "fringe/log.h"
#include "fringe/testing.h"
#include "tools/cli/commands.h"
#include "tools/python/bindings.h"

namespace fringe::python {
namespace {

PyObject* error_type = nullptr;
PyObject* config_error_type = nullptr;

void bind_errors(nb::module_& module) {
  error_type = PyErr_NewExceptionWithDoc("fringe.Error",
                                         "A failure of the data, of a block or of the machine.",
                                         PyExc_RuntimeError, nullptr);
  config_error_type = PyErr_NewExceptionWithDoc(
      "fringe.ConfigError", "A description or a setting that cannot run.",
      nb::make_tuple(nb::handle(error_type), nb::handle(PyExc_ValueError)).ptr(), nullptr);
  module.attr("Error") = nb::handle(error_type);
  module.attr("ConfigError") = nb::handle(config_error_type);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const std::string text = in_block ? error.what() : describe(error);
      const bool described_badly = dynamic_cast<const ConfigError*>(&error) != nullptr;
      // Unlike PyErr_SetString, this copes with a file name that is not UTF-8.
      PyErr_Format(described_badly ? config_error_type : error_type, "%s", text.c_str());
    }
  });
}

int run_command_line(const std::vector<nb::bytes>& given) {
  std::vector<std::string> words;
  words.reserve(given.size());
  for (const nb::bytes& word : given) words.emplace_back(word.c_str(), word.size());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  const nb::gil_scoped_release released;
  return cli::run_command_line(static_cast<int>(words.size()), argv.data());
}

void check_contract(const std::string& blocks, const std::optional<std::string>& dtype, int gpu,
                    const std::string& folder) {
  std::optional<testing::Recording> input;
  if (dtype) input = testing::labelled_voltages(256, parse_dtype(*dtype));
  testing::check_contract(blocks, input, {.device = Device{gpu}, .output_dir = folder});
}

void bind_program(nb::module_& module) {
  module.attr("version") = FRINGE_VERSION;
  module.def("gpu_count", gpu_count);
  module.def("set_log_level", [](int level) { set_log_level(static_cast<LogLevel>(level)); });
  module.def("log",
             [](int level, const std::string& text) { log(static_cast<LogLevel>(level), text); });
  module.def("run_command_line", run_command_line);
  module.def("check_contract", check_contract, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             WithoutGil());
  module.def("load_plugin", load_plugin, WithoutGil());
  module.def("block_names", [] {
    std::vector<std::string> names;
    for (const BlockKind& kind : block_kinds()) names.push_back(kind.name);
    return names;
  });
  module.def("block_reference", [](const std::string& name) {
    return cli::describe_kind(find_block_kind(name), false);
  });
  module.def("block_parameters", [](const std::string& name) {
    const std::unique_ptr<Block> block = find_block_kind(name).make();
    std::vector<std::pair<std::string, bool>> params;
    for (const ParamBase* param : block->params())
      params.emplace_back(param->info().name, param->info().required);
    return params;
  });
  module.def("register_block",
             [](const std::string& name, const std::string& doc, nb::handle make) {
               detail::register_script_block({name, doc, block_maker(make)});
             });
}

}  // namespace
}  // namespace fringe::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace fringe::python;
  // The registry outlives the interpreter, and so do the classes in it.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_streams(module);
  bind_memory(module);
  bind_blocks(module);
  bind_pipelines(module);
  bind_plans(module);
  bind_program(module);
}
