#include "chat/reply.h"

#include "chat/failure.h"
#include "chat/unicode.h"

namespace wherry::chat {
namespace {

/// For a model that does not say.
constexpr size_t kDefaultContext = 4096;

const char* cureForFullContext(const wherry_tokenizer& tables, size_t context) {
  return context < tables.context
             ? "raise the context (--context), shorten the prompt, or drop earlier messages"
             : "shorten the prompt, drop earlier messages, or limit the reply (--max-tokens)";
}

} // namespace

Generator::Generator(const wherry_tokenizer& tables, const wherry_language_model& model,
                     const wherry_chat_options& options)
    : tables_(tables), model_(model), context_(options.context  ? options.context
                                               : tables.context ? tables.context
                                                                : kDefaultContext),
      chunk_(options.chunk ? options.chunk : WHERRY_DEFAULT_CHUNK) {}

wherry_status Generator::start(Span<int32_t> prompt, bool continues,
                               const wherry_reply_options& options, wherry_error* error) {
  if (!prompt.size)
    return fail(error, WHERRY_ERROR_ARGUMENT, "give some text", "the prompt has no tokens");
  if (prompt.size >= context_)
    return fail(error, WHERRY_ERROR_CONTEXT_FULL, cureForFullContext(tables_, context_),
                "the context is full: it holds %zu tokens, and the prompt alone has %zu", context_,
                prompt.size);
  if (wherry_status status = sampler_.start(options, tables_.sampling, error))
    return status;
  stopStrings_.clear();
  for (size_t at = 0; at < options.stop_count; ++at) {
    if (!options.stop || !options.stop[at] || !*options.stop[at])
      return fail(error, WHERRY_ERROR_ARGUMENT, "", "a stop string is empty");
    List<Char> unused;
    Bytes stop = bytesOf(options.stop[at]);
    if (wherry_status status = readText(stop, 0, "a stop string", unused, error))
      return status;
    stopStrings_.add({stop.data, stop.size + 1});
  }
  // The prompt may be the last reply's own tokens.
  List<int32_t> copy;
  copy.add(prompt);
  tokens_.clear();
  tokens_.add(copy.span());
  text_.clear();
  given_ = reusedCount_ = 0;
  promptCount_ = tokens_.size();
  if (promptCount_ != prompt.size || stopStrings_.failed())
    return outOfMemory(error);
  mostTokens_ = options.max_tokens < 0 ? SIZE_MAX : options.max_tokens;
  decoder_.start(tables_, /*spellsControl=*/false, continues);
  finish_ = mostTokens_ ? WHERRY_FINISH_OPEN : WHERRY_FINISH_LENGTH;
  __atomic_store_n(&cancelled_, 0, __ATOMIC_SEQ_CST);
  return WHERRY_OK;
}

/// Brings the cache up to `tokens_`. The last token is always run, for its logits.
wherry_status Generator::feed(Span<float>& logits, wherry_error* error) {
  if (tokens_.size() == promptCount_) {
    reusedCount_ = cached_.span().commonPrefix(tokens_.span().part(0, promptCount_ - 1));
    if (reusedCount_ < cached_.size())
      if (wherry_status status = model_.rewind(model_.context, reusedCount_, error))
        return status;
    cached_.resize(reusedCount_);
  }
  for (size_t done = cached_.size(); done < tokens_.size(); done = cached_.size()) {
    if (isCancelled())
      return WHERRY_ERROR_CANCELLED;
    Span<int32_t> chunk = tokens_.span().part(done).part(0, chunk_);
    cached_.add(chunk);
    if (cached_.size() == done)
      return outOfMemory(error);
    if (wherry_status status = model_.feed(model_.context, chunk.data, chunk.size, &logits.data,
                                           &logits.size, error)) {
      cached_.resize(done);
      return status;
    }
  }
  return WHERRY_OK;
}

wherry_status Generator::step(wherry_error* error) {
  Span<float> logits;
  int32_t token = 0;
  wherry_status status = feed(logits, error);
  if (status == WHERRY_ERROR_CANCELLED) {
    finish_ = WHERRY_FINISH_CANCELLED;
    return WHERRY_OK;
  }
  if (!status)
    status = sampler_.choose(logits, tokens_.span(), token, error);
  if (status)
    return status;
  for (int32_t stop : tables_[tables_.stops])
    finish_ = token == stop ? WHERRY_FINISH_STOP : finish_;
  if (isOpen() && tokens_.size() == context_)
    return fail(error, WHERRY_ERROR_CONTEXT_FULL, cureForFullContext(tables_, context_),
                "the context is full: it holds %zu tokens, and the prompt took %zu of them",
                context_, promptCount_);
  if (isOpen()) {
    tokens_.add(token);
    decoder_.add(token, text_);
    finish_ = tokens_.size() - promptCount_ == mostTokens_ ? WHERRY_FINISH_LENGTH : finish_;
  }
  if (!isOpen())
    decoder_.finish(text_);
  return tokens_.failed() || text_.failed() || decoder_.failed() ? outOfMemory(error) : WHERRY_OK;
}

/// Cuts the reply at a stop string, and returns how much of it can be the start of none.
size_t Generator::settledText() {
  size_t settled = text_.size();
  for (size_t at = given_; at < text_.size(); ++at) {
    Bytes rest = text_.span().part(at);
    for (size_t next = 0; next < stopStrings_.size();) {
      Bytes stop = bytesOf(&stopStrings_[next]);
      next += stop.size + 1;
      if (size_t same = rest.commonPrefix(stop); same == stop.size) {
        finish_ = WHERRY_FINISH_STOP;
        text_.resize(at);
        return at;
      } else if (same == rest.size && isOpen() && at < settled) {
        settled = at;
      }
    }
  }
  return settled;
}

wherry_status Generator::next(Bytes& text, wherry_error* error) {
  for (text = {}; isOpen() && !text.size; given_ += text.size) {
    if (wherry_status status = step(error)) {
      finish_ = WHERRY_FINISH_FAILED;
      return status;
    }
    size_t settled = settledText();
    text = text_.span().part(given_, settled);
  }
  return WHERRY_OK;
}

void Generator::abandon() { finish_ = isOpen() ? WHERRY_FINISH_CANCELLED : finish_; }

wherry_reply Generator::reply() const {
  return {.text = text_.data(),
          .text_size = given_,
          .tokens = tokens_.data() + promptCount_,
          .token_count = tokens_.size() - promptCount_,
          .prompt_tokens = tokens_.data(),
          .prompt_token_count = promptCount_,
          .cached_token_count = reusedCount_,
          .finish = finish_};
}

} // namespace wherry::chat
