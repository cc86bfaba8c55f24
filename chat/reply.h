// One reply at a time from a model: the loop from a prompt's tokens to text.
//
// The model's cache is a list of tokens, and a prompt runs only from where it differs from that.
// So a conversation may be rendered afresh for each turn, and edited in any way between turns.
#pragma once

#include "chat/sampler.h"
#include "chat/tokenizer.h"

namespace wherry::chat {

class Generator {
public:
  Generator(const wherry_tokenizer& tables, const wherry_language_model& model,
            const wherry_chat_options& options);

  /// With `continues`, the reply is more of the prompt's own text.
  wherry_status start(Span<int32_t> prompt, bool continues, const wherry_reply_options& options,
                      wherry_error* error);
  /// The text that no earlier call gave. It is empty only once the reply has ended.
  wherry_status next(Bytes& text, wherry_error* error);
  /// Ends the reply with the text that has been given out.
  void abandon();

  void cancel() { __atomic_store_n(&cancelled_, 1, __ATOMIC_SEQ_CST); }
  bool isOpen() const { return finish_ == WHERRY_FINISH_OPEN; }
  wherry_reply reply() const;

private:
  bool isCancelled() const { return __atomic_load_n(&cancelled_, __ATOMIC_SEQ_CST); }
  wherry_status feed(Span<float>& logits, wherry_error* error);
  wherry_status step(wherry_error* error);
  size_t settledText();

  const wherry_tokenizer& tables_;
  wherry_language_model model_;
  size_t context_, chunk_;
  List<int32_t> cached_;

  /// The prompt, and then the reply.
  List<int32_t> tokens_;
  size_t promptCount_ = 0, reusedCount_ = 0, mostTokens_ = 0;
  List<char> text_;
  size_t given_ = 0;
  /// Each ends with a zero byte.
  List<char> stopStrings_;
  Sampler sampler_;
  Decoder decoder_;
  int32_t finish_ = WHERRY_FINISH_STOP;
  uint32_t cancelled_ = 0;
};

} // namespace wherry::chat
