#include "compiler/attachments.h"

#include "chat/pack/pack.h"
#include "compiler/import/import.h"
#include "io/speech_rules.h"

#include <wherry/chat.h>

namespace wherry {
namespace {

/// The length to which its states can grow, or 0 if nothing bounds that.
uint32_t contextOf(const MethodSource& source) {
  int64_t context = kMaxSymbolValue;
  for (const TensorInfo& input : importInputs(source.model, source.options))
    for (const Size& size : input.shape)
      if (input.state && !size.isConstant())
        context = std::min(context, size.range().high);
  return context < kMaxSymbolValue ? context : 0;
}

} // namespace

Attachments attachmentsOf(const MethodSource& source) {
  Attachments attachments;
  if (!chat::mayHaveText(source.model))
    return attachments;
  chat::PackedText text = chat::pack(source.model, contextOf(source));
  if (!text.templateProblem.empty())
    fmt::print(stderr, "note: the chat template cannot be used, because of its {}\n",
               text.templateProblem);
  if (!text.bytes.empty())
    attachments[WHERRY_TEXT_ATTACHMENT] = std::move(text.bytes);
  if (std::string rules = packSpeechRules(source.model); !rules.empty())
    attachments[kSpeechAttachment] = std::move(rules);
  return attachments;
}

} // namespace wherry
