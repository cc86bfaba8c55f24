#include "session/chat/chat.h"

#include "base/json.h"
#include "chat/pack/pack.h"

namespace wherry::session {

Options optionsOf(ChatRequest& request) {
  Options options = deviceOptionsOf(request);
  options.add("--system TEXT", request.system, parse::text(), "The system prompt");
  options.add("--context N", request.context, parse::integer(2),
              "The most tokens in a conversation; by default, the model's own limit");
  options.add("--chunk N", request.chunk, parse::integer(1),
              "The most tokens of a prompt in one run (256)");
  return options;
}

Options optionsOf(ReplyOptions& reply) {
  using Count = std::optional<int32_t>;
  using Real = std::optional<float>;
  auto readSeed = [](std::optional<int64_t>& to, const Argument& argument) {
    to = argument.number<int64_t>(0, 0x1p53 - 1);
  };
  Options options;
  options.add("--max-tokens N", reply.max_tokens, parse::integer<Count>(0),
              "The most tokens in a reply");
  options.add("--temperature T", reply.temperature, parse::real<Real>(0, 1e6),
              "0 is greedy. This and the next four are by default the model's own");
  options.add("--top-k K", reply.top_k, parse::integer<Count>(0),
              "Sample among the K likeliest tokens; 0 for all");
  options.add("--top-p P", reply.top_p, parse::real<Real>(0, 1),
              "Sample among the likeliest that add up to P");
  options.add("--min-p P", reply.min_p, parse::real<Real>(0, 1),
              "Sample among those at least P times as likely as the best");
  options.add("--repetition-penalty R", reply.repetition_penalty, parse::real<Real>(1e-6, 1e6),
              "Above 1, discourage tokens that have occurred");
  options.add("--seed S", reply.seed, {Arity::One, "int", readSeed}, "Make sampling repeatable");
  options.add("--stop TEXT", reply.stop, parse::texts(), "End the reply before this text");
  return options;
}

std::string textOf(const Path& file) {
  bool isModule = !chat::mayHaveText(file) && isCompiled(file);
  std::string text =
      isModule ? readAttachment(file, WHERRY_TEXT_ATTACHMENT) : chat::pack(file).bytes;
  requireTokenizer(!text.empty(), file);
  return text;
}

void withErrors(const std::function<void()>& work) {
  try {
    work();
  } catch (const RuntimeError& error) {
    ErrorKind kind = error.status() == WHERRY_ERROR_FORMAT      ? ErrorKind::Module
                     : error.status() == WHERRY_ERROR_RESOURCES ? ErrorKind::Failure
                                                                : ErrorKind::Input;
    throw Error(kind, error.message(), error.hint());
  }
}

Conversation::Conversation(const ChatRequest& request)
    : model_(loadLanguageModel(request, /*needsTokenizer=*/true)),
      text_(std::make_shared<std::string>(model_.text())) {
  auto feed = [](void* context, const int32_t* tokens, size_t count, const float** logits,
                 size_t* logitCount, wherry_error* error) {
    auto& self = *static_cast<Conversation*>(context);
    if (self.interrupted && self.interrupted())
      return wherry_status{WHERRY_ERROR_CANCELLED};
    return self.attempt(
        [&] {
          self.logits_ = self.model_.feed({tokens, count}, /*wantsLogits=*/true);
          *logits = self.logits_.data<float>();
          *logitCount = self.logits_.count();
        },
        error);
  };
  auto rewind = [](void* context, size_t length, wherry_error* error) {
    auto& self = *static_cast<Conversation*>(context);
    return self.attempt([&] { self.model_.rewind(length); }, error);
  };
  int64_t chunk =
      request.chunk ? request.chunk : std::min<int64_t>(WHERRY_DEFAULT_CHUNK, model_.longestRun());
  withErrors([&] {
    chat_.emplace(
        Tokenizer(*text_), wherry_language_model{this, feed, rewind},
        wherry_chat_options{static_cast<uint32_t>(request.context), static_cast<uint32_t>(chunk)});
    if (!request.system.empty())
      chat_->add({"system", request.system});
  });
}

/// No exception may pass through the library, so it waits in `thrown_`.
wherry_status Conversation::attempt(const std::function<void()>& call, wherry_error* error) {
  try {
    call();
    return WHERRY_OK;
  } catch (...) {
    thrown_ = std::current_exception();
    *error = {};
    return WHERRY_ERROR_DEVICE;
  }
}

void Conversation::use(const std::function<void(Chat&)>& work) {
  try {
    withErrors([&] { work(chat_.value()); });
  } catch (const Error&) {
    if (thrown_)
      std::rethrow_exception(std::exchange(thrown_, nullptr));
    throw;
  }
}

std::string toJson(const ChatReply& reply) {
  constexpr const char* kFinishes[] = {"open", "stop", "length", "cancelled", "failed"};
  return toText({{"text", reply.text},
                 {"tokens", reply.tokens},
                 {"prompt_tokens", reply.prompt_tokens},
                 {"cached_tokens", reply.cached_tokens},
                 {"finish", kFinishes[reply.finish]}});
}

} // namespace wherry::session
