#include "remote/crash.h"

#include "base/module/elf_note.h"
#include "base/module/module_info.h"

#include <wherry/runtime.h>

namespace wherry::remote {
namespace {

std::vector<LayerInfo> layersOf(const Path& path, size_t method, const std::string& variant) {
  FileContents file(path);
  auto json = findFirmwareDescription(file.text());
  const char* text = nullptr;
  size_t size = 0;
  if (!json && wherry_read_description(file.bytes().data(), file.bytes().size(), path.c_str(),
                                       &text, &size, nullptr) == WHERRY_OK)
    json = {text, size};
  ModuleInfo info = json ? moduleInfoFromJson(*json) : ModuleInfo();
  return variantFor(method < info.methods.size() ? info.methods[method] : info, variant).layers;
}

} // namespace

Error withLayerOfCrash(const Error& crash, Device fresh, const Path& file, uint32_t method,
                       const std::vector<Tensor>& inputs, const RunOptions& options) {
  std::vector<LayerInfo> layers;
  size_t next = 0;
  try {
    DeviceModule module = fresh.load(file);
    module.method = method;
    bool firmware = fresh.info().form == Form::Firmware;
    layers = layersOf(file, method, firmware ? "" : fresh.variantOf(module, options).target);
    fresh.run(module, inputs, options, [&](size_t layer, std::span<const std::byte>) {
      next = layer + 1;
      return true;
    });
    return crash;
  } catch (const Error&) {
    if (next >= layers.size())
      return crash;
  }
  std::string message = crash.what();
  message.insert(std::min(message.find('\n'), message.size()),
                 format("\n  the first layer that did not finish is {} ({})",
                        quote(layers[next].name), layers[next].operations));
  return {crash.kind(), message, crash.hint()};
}

} // namespace wherry::remote
