#include "pipelines/plan/placement.h"

#include "core/block/scripts.h"
#include "core/device/gpu.h"
#include "core/text/text.h"

namespace fringe::detail {
namespace {

std::string why_no_gpu() {
  std::string trouble = gpu::driver_trouble();
  if (!trouble.empty()) return trouble;
  return with_cuda ? "no GPU was found" : "this build has no GPU code";
}

/// Empty for `auto`.
std::optional<Device> parse_device(const Value& value, int turn = 0) {
  if (value.is_none()) return std::nullopt;
  const std::string word = lower(trim(value.text()));
  if (word == "auto") return std::nullopt;
  if (word == "cpu") return Device::cpu();
  if (word != "gpu" && !word.starts_with("gpu:")) {
    value.fail("unknown device '", value.text(), "'; use auto, cpu, gpu or gpu:N");
  }
  const int index = word == "gpu" ? turn % std::max(1, gpu_count())
                                  : parse<int>(Value(word.substr(4), value.where()));
  if (gpu_count() == 0) value.fail(why_no_gpu(), "; use the device cpu or auto");
  if (index < 0 || index >= gpu_count()) {
    value.fail("there is no ", word, "; the last GPU is gpu:", gpu_count() - 1);
  }
  return Device::gpu(index);
}

}  // namespace

DeviceChoice choose_device(const Value& asked, int turn) {
  constexpr int ampere = 80;
  if (const std::optional<Device> device = parse_device(asked, turn)) return {*device};
  if (gpu_count() == 0) return {Device::cpu(), why_no_gpu()};
  const Device own = Device::gpu(turn % gpu_count());
  const GpuInfo card = gpu_info(own);
  if (card.capability < ampere) return {Device::cpu(), card.name + " is older than Ampere"};
  return {own, card.name};
}

Device place(const Graph& graph, const Node& node) {
  const Devices able = node.block->devices();
  const auto& setting = node.settings.device;
  if (const std::optional<Device> asked =
          parse_device(setting->value_or(Value()), graph.team.rank.on_node)) {
    setting.require(able != (asked->is_gpu() ? Devices::cpu : Devices::gpu), "cannot be ",
                    asked->text(), ": this block runs only on ",
                    asked->is_gpu() ? "the CPU" : "a GPU");
    // A plain `gpu` means the pipeline's, if that is one.
    const bool numbered = (*setting)->text().find(':') != std::string::npos;
    return asked->is_gpu() && graph.device.is_gpu() && !numbered ? graph.device : *asked;
  }
  const auto* script = dynamic_cast<const OnCpuUnlessAsked*>(node.block.get());
  if (able == Devices::cpu || (script != nullptr && script->prefers_cpu())) return Device::cpu();
  if (able == Devices::follow && !node.inputs.empty()) return node.inputs.front().edge->memory;
  if (able == Devices::gpu && !graph.device.is_gpu()) {
    throw ConfigError("this block runs only on a GPU, and the pipeline's device is the CPU");
  }
  return graph.device;
}

}  // namespace fringe::detail
