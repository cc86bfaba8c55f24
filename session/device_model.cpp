#include "session/device_model.h"

#include "chat/pack/pack.h"

#include <wherry/chat.h>

#include <algorithm>

namespace wherry::session {
namespace {

/// The rule of chat/local_model.cpp: the number of logits, or 0 if the module has no such method
/// from tokens to a fixed number of them.
int64_t logitsOf(const ModuleInfo& module, std::string_view name) {
  auto method = std::ranges::find(module.methods, name, &ModuleInfo::method);
  if (method == module.methods.end() ||
      !std::ranges::count(method->inputs, "tokens", &TensorInfo::name))
    return 0;
  auto logits = std::ranges::find(method->outputs, "logits", &TensorInfo::name);
  bool fits = logits != method->outputs.end() && logits->type == DType::F32 &&
              logits->shape.size() == 1 && isStatic(logits->shape);
  return fits ? logits->shape[0].constant() : 0;
}

} // namespace

DeviceModel loadLanguageModel(const JobRequest& request, bool needsTokenizer) {
  const Path& file = request.file;
  auto require = [&](bool holds) {
    if (!holds)
      throw Error(ErrorKind::Module, format("{} is not a language model", quote(file.string())),
                  "give a GGUF file, a Hugging Face or GenAI folder, or the module made from one "
                  "with its methods `prefill` and `decode`");
  };
  require(isCompiled(file) || chat::mayHaveText(file));
  if (needsTokenizer && !isCompiled(file))
    requireTokenizer(chat::hasTokenizer(file), file);
  DeviceModel model(request);
  require(logitsOf(model.job().info, "prefill") && model.vocabulary());
  return model;
}

void requireTokenizer(bool has, const Path& file) {
  if (!has)
    throw Error(ErrorKind::Module, format("{} has no tokenizer", quote(file.string())),
                "use a GGUF file that has one, or put the model's tokenizer.json in its folder");
}

int64_t DeviceModel::vocabulary() const { return logitsOf(job_.info, "decode"); }

int64_t DeviceModel::context() const {
  int64_t context = kMaxSymbolValue;
  for (const ModuleInfo& method : job_.info.methods)
    for (const StateInfo& state : method.states)
      if (state.axis && state.input)
        context = std::min(context, method.inputs[*state.input].shape[*state.axis].range().high);
  return context;
}

int64_t DeviceModel::longestRun() const {
  const std::vector<TensorInfo>& inputs = methodOf(job_.info, "prefill").inputs;
  return product(std::ranges::find(inputs, "tokens", &TensorInfo::name)->shape).range().high;
}

std::string DeviceModel::text() const {
  // Firmware carries no attachments.
  std::string text =
      job_.device.info().form != Form::Module
          ? chat::pack(file_, context()).bytes
          : readAttachment(job_.compiled ? job_.compiled->path : file_, WHERRY_TEXT_ATTACHMENT);
  requireTokenizer(!text.empty(), file_);
  return text;
}

Tensor DeviceModel::call(std::string_view name, const NamedTensor& input, bool wantsLogits) {
  const ModuleInfo& method = methodOf(job_.info, name);
  std::vector<std::optional<Tensor>> inputs(method.inputs.size());
  std::ranges::transform(method.inputs, inputs.begin(), [&](const TensorInfo& taken) {
    return taken.name == input.name ? std::optional(input.value) : std::nullopt;
  });
  std::vector<bool> wanted(method.outputs.size());
  for (size_t at = 0; wantsLogits && at < wanted.size(); ++at)
    wanted[at] = method.outputs[at].name == "logits";
  job_.module.method = findMethod(job_.info, name);
  std::vector<Tensor> outputs = job_.device.step(job_.module, inputs, wanted, job_.run);
  if (!wantsLogits)
    return {};
  if (outputs.size() != 1 || outputs[0].type() != DType::F32 || outputs[0].count() != vocabulary())
    throw Error(ErrorKind::Device,
                format("{} did not answer with the model's logits", job_.device.info().name));
  return outputs[0];
}

Tensor DeviceModel::feed(std::span<const int32_t> tokens, bool wantsLogits) {
  Tensor input = Tensor::fromBytes(DType::I32, {std::ssize(tokens)}, std::as_bytes(tokens));
  return call(tokens.size() == 1 ? "decode" : "prefill", {"tokens", input}, wantsLogits);
}

} // namespace wherry::session
