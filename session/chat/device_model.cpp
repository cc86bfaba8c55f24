#include "session/chat/device_model.h"

#include "chat/pack/pack.h"

#include <algorithm>

namespace wherry::session {
namespace {

Error noLanguageModel(const Path& file) {
  return {ErrorKind::Module, format("{} is not a language model", quote(file.string())),
          "give a GGUF file, a Hugging Face or GenAI folder, or the module made from one"};
}

Job loadLanguageModel(const JobRequest& request) {
  if (!isCompiled(request.file) && !chat::mayHaveText(request.file))
    throw noLanguageModel(request.file);
  return loadMethods(request);
}

} // namespace

DeviceModel::DeviceModel(const JobRequest& request)
    : job_(loadLanguageModel(request)), prefill_(find("prefill", request.file)),
      decode_(find("decode", request.file)) {}

DeviceModel::Method DeviceModel::find(const std::string& name, const Path& file) {
  const std::vector<ModuleInfo>& methods = job_.info.methods;
  auto method = std::ranges::find(methods, name, &ModuleInfo::method);
  if (method == methods.end())
    throw noLanguageModel(file);
  auto tokens = std::ranges::find(method->inputs, "tokens", &TensorInfo::name);
  auto logits = std::ranges::find(method->outputs, "logits", &TensorInfo::name);
  if (tokens == method->inputs.end() || logits == method->outputs.end() ||
      logits->type != DType::F32 || logits->shape.size() != 1 || !isStatic(logits->shape))
    throw noLanguageModel(file);
  vocabulary_ = logits->shape[0].constant();
  for (const StateInfo& state : method->states)
    if (state.axis && state.input)
      context_ = std::min(context_, method->inputs[*state.input].shape[*state.axis].range().high);
  return {static_cast<uint32_t>(method - methods.begin()), method->inputs.size(),
          method->outputs.size(), static_cast<size_t>(tokens - method->inputs.begin()),
          static_cast<size_t>(logits - method->outputs.begin())};
}

Tensor DeviceModel::feed(std::span<const int32_t> tokens, bool wantsLogits) {
  const Method& method = tokens.size() == 1 ? decode_ : prefill_;
  std::vector<std::optional<Tensor>> inputs(method.inputs);
  inputs[method.tokens] =
      Tensor::fromBytes(DType::I32, {std::ssize(tokens)}, std::as_bytes(tokens));
  std::vector<bool> wanted(method.outputs);
  wanted[method.logits] = wantsLogits;
  job_.module.method = method.number;
  std::vector<Tensor> outputs = job_.device.step(job_.module, inputs, wanted, job_.run);
  if (!wantsLogits)
    return {};
  if (outputs.size() != 1 || outputs[0].type() != DType::F32 || outputs[0].count() != vocabulary_)
    throw Error(ErrorKind::Device,
                format("{} did not answer with the model's logits", job_.device.info().name));
  return outputs[0];
}

void DeviceModel::rewind(size_t length) {
  job_.device.rewind(job_.module, std::nullopt, length, job_.run);
}

} // namespace wherry::session
