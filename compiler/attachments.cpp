#include "compiler/attachments.h"

#include "chat/pack/pack.h"
#include "io/speech_rules.h"

#include <wherry/chat.h>

namespace wherry {

Attachments attachmentsOf(const MethodSource& source) {
  Attachments attachments;
  if (!chat::mayHaveText(source.model))
    return attachments;
  chat::PackedText text = chat::pack(source.model);
  if (!text.templateProblem.empty())
    fmt::print(stderr, "note: the chat template cannot be used, because of its {}\n",
               text.templateProblem);
  if (!text.bytes.empty())
    attachments[WHERRY_TEXT_ATTACHMENT] = std::move(text.bytes);
  if (std::string rules = packSpeechRules(source.model); !rules.empty())
    attachments[kSpeechAttachment] = std::move(rules);
  else
    for (const std::string& key : text.ignored)
      fmt::print(stderr, "note: a chat does not follow {} of generation_config.json\n", key);
  return attachments;
}

void noteContext(Attachments& attachments, const ModuleInfo& method) {
  int64_t context = kMaxSymbolValue;
  for (const TensorInfo& input : method.inputs)
    for (const Size& size : input.shape)
      if (input.state && !size.isConstant())
        context = std::min(context, size.range().high);
  auto text = attachments.find(WHERRY_TEXT_ATTACHMENT);
  if (text != attachments.end() && context < kMaxSymbolValue)
    chat::setContext(text->second, context);
}

} // namespace wherry
