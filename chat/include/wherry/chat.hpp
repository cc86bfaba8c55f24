// Text generation for C++20, in this header alone. chat.h has the details of each call.
//
//   wherry::Chat chat(wherry::Module::load("smollm2.so"));
//   chat.send("Why is the sky blue?", {}, [](std::string_view text) { std::cout << text; });
#ifndef WHERRY_CHAT_HPP
#define WHERRY_CHAT_HPP

#include <wherry/chat.h>
#include <wherry/runtime.hpp>

#include <cstdlib>
#include <string_view>
#include <variant>

namespace wherry {

struct ChatMessage {
  std::string role;
  std::string content;
};

using TemplateVariables = std::map<std::string, std::variant<bool, int32_t, std::string>>;

/// What is not set is the model's own.
struct ReplyOptions {
  std::optional<int32_t> max_tokens = {};
  std::optional<float> temperature = {};
  std::optional<int32_t> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
  std::optional<float> repetition_penalty = {};
  std::optional<int64_t> seed = {};
  std::vector<std::string> stop = {};
  TemplateVariables variables = {};
};

struct ChatReply {
  std::string text;
  std::vector<int32_t> tokens;
  std::vector<int32_t> prompt_tokens;
  size_t cached_tokens = 0;
  int32_t finish = WHERRY_FINISH_OPEN;
};

namespace detail {

/// What a C call allocates.
template <typename T>
struct Allocated {
  Allocated() = default;
  Allocated(const Allocated&) = delete;
  Allocated& operator=(const Allocated&) = delete;
  ~Allocated() { std::free(data); }

  T* data = nullptr;
  size_t size = 0;
};

inline std::vector<wherry_variable> plain_variables(const TemplateVariables& variables) {
  std::vector<wherry_variable> plain;
  for (const auto& [name, value] : variables) {
    if (const auto* text = std::get_if<std::string>(&value))
      plain.push_back({name.c_str(), WHERRY_VARIABLE_TEXT, 0, text->c_str()});
    else if (const auto* flag = std::get_if<bool>(&value))
      plain.push_back({name.c_str(), WHERRY_VARIABLE_BOOL, *flag, nullptr});
    else
      plain.push_back({name.c_str(), WHERRY_VARIABLE_INT, std::get<int32_t>(value), nullptr});
  }
  return plain;
}

inline wherry_message plain_message(const ChatMessage& message) {
  return {message.role.c_str(), message.content.data(), message.content.size()};
}

} // namespace detail

/// Copies share the tables, and may be used from any thread.
class Tokenizer {
public:
  explicit Tokenizer(const Module& module) : module_(module) {
    detail::call(wherry_module_tokenizer, module.get(), &tokenizer_);
  }
  /// A module's WHERRY_TEXT_ATTACHMENT, which must outlive this.
  explicit Tokenizer(std::string_view bytes) {
    detail::call(wherry_tokenizer_open, bytes.data(), bytes.size(), &tokenizer_);
  }

  size_t size() const { return wherry_tokenizer_size(get()); }

  std::optional<int32_t> find(std::string_view text) const {
    int32_t id = wherry_tokenizer_find(get(), text.data(), text.size());
    return id < 0 ? std::nullopt : std::optional(id);
  }

  /// `flags` are WHERRY_TEXT_...
  std::vector<int32_t> encode(std::string_view text, uint32_t flags = 0) const {
    detail::Allocated<int32_t> tokens;
    detail::call(wherry_tokenizer_encode, get(), text.data(), text.size(), flags, &tokens.data,
                 &tokens.size);
    return {tokens.data, tokens.data + tokens.size};
  }

  std::string decode(std::span<const int32_t> tokens, uint32_t flags = 0) const {
    detail::Allocated<char> text;
    detail::call(wherry_tokenizer_decode, get(), tokens.data(), tokens.size(), flags, &text.data,
                 &text.size);
    return {text.data, text.size};
  }

  struct Prompt {
    std::string text;
    std::vector<int32_t> tokens;
  };

  Prompt apply_template(const std::vector<ChatMessage>& messages,
                        const TemplateVariables& variables = {}) const {
    std::vector<wherry_message> plain;
    plain.reserve(messages.size());
    for (const ChatMessage& message : messages)
      plain.push_back(detail::plain_message(message));
    std::vector<wherry_variable> given = detail::plain_variables(variables);
    detail::Allocated<char> text;
    detail::Allocated<int32_t> tokens;
    detail::call(wherry_tokenizer_apply_template, get(), plain.data(), plain.size(), given.data(),
                 given.size(), &text.data, &text.size, &tokens.data, &tokens.size);
    return {{text.data, text.size}, {tokens.data, tokens.data + tokens.size}};
  }

  const wherry_tokenizer* get() const { return tokenizer_; }

private:
  std::optional<Module> module_;
  const wherry_tokenizer* tokenizer_ = nullptr;
};

struct ChatOptions {
  /// As in wherry_chat_options.
  uint32_t context = 0;
  uint32_t chunk = 0;
  InstanceOptions instance = {};
};

/// For one thread at a time, but for cancel().
class Chat {
public:
  /// Hears each piece of a reply as it is made, in whole characters.
  using Listener = std::function<void(std::string_view text)>;

  explicit Chat(const Module& module, const ChatOptions& options = {}) : tokenizer_(module) {
    wherry_instance_options instance = detail::plain_options(options.instance);
    wherry_chat_options own = {options.context, options.chunk};
    wherry_chat* chat = nullptr;
    detail::call(wherry_chat_create, module.get(), &instance, &own, &chat);
    chat_.reset(chat);
  }

  Chat(Tokenizer tokenizer, const wherry_language_model& model, wherry_chat_options options = {})
      : tokenizer_(std::move(tokenizer)) {
    wherry_chat* chat = nullptr;
    detail::call(wherry_chat_create_over, tokenizer_.get(), &model, &options, &chat);
    chat_.reset(chat);
  }

  void add(const ChatMessage& message) {
    wherry_message plain = detail::plain_message(message);
    detail::call(wherry_chat_add, get(), &plain);
  }

  std::vector<ChatMessage> messages() const {
    size_t count = 0;
    const wherry_message* plain = wherry_chat_messages(get(), &count);
    std::vector<ChatMessage> messages;
    for (const wherry_message& message : std::span(plain, count))
      messages.push_back({message.role, {message.content, message.content_size}});
    return messages;
  }

  void erase(size_t first = 0, size_t count = SIZE_MAX) { wherry_chat_erase(get(), first, count); }

  /// The user's turn, and the model's whole reply.
  ChatReply send(std::string_view text, const ReplyOptions& options = {},
                 const Listener& listener = {}) {
    start(text, options);
    return finish(listener);
  }

  /// Continues the text, with no template and outside the conversation.
  ChatReply complete(std::string_view text, const ReplyOptions& options = {},
                     const Listener& listener = {}) {
    start_completion(tokenizer_.encode(text, WHERRY_TEXT_FRAMED), options);
    return finish(listener);
  }

  /// The same in steps: either of these, and then next() until it is empty.
  void start(std::string_view text, const ReplyOptions& options = {}) {
    begin(wherry_chat_send, text.empty() ? "" : text.data(), text.size(), options);
  }
  void start_completion(std::span<const int32_t> tokens, const ReplyOptions& options = {}) {
    begin(wherry_chat_complete, tokens.data(), tokens.size(), options);
  }

  std::string_view next() {
    const char* text = nullptr;
    size_t size = 0;
    detail::call(wherry_chat_next, get(), &text, &size);
    return {text, size};
  }

  ChatReply reply() const {
    wherry_reply plain;
    wherry_chat_reply(get(), &plain);
    return {{plain.text, plain.text + plain.text_size},
            {plain.tokens, plain.tokens + plain.token_count},
            {plain.prompt_tokens, plain.prompt_tokens + plain.prompt_token_count},
            plain.cached_token_count,
            plain.finish};
  }

  void cancel() { wherry_chat_cancel(get()); }

  const Tokenizer& tokenizer() const { return tokenizer_; }
  wherry_chat* get() const { return chat_.get(); }

private:
  struct Destroy {
    void operator()(wherry_chat* chat) const { wherry_chat_destroy(chat); }
  };

  void begin(auto function, const auto* data, size_t size, const ReplyOptions& options) {
    std::vector<const char*> stop;
    stop.reserve(options.stop.size());
    for (const std::string& text : options.stop)
      stop.push_back(text.c_str());
    std::vector<wherry_variable> variables = detail::plain_variables(options.variables);
    wherry_reply_options plain = {options.max_tokens.value_or(-1),
                                  options.temperature.value_or(-1.0F),
                                  options.top_k.value_or(-1),
                                  options.top_p.value_or(-1.0F),
                                  options.min_p.value_or(-1.0F),
                                  options.repetition_penalty.value_or(-1.0F),
                                  options.seed.value_or(-1),
                                  stop.data(),
                                  stop.size(),
                                  variables.data(),
                                  variables.size()};
    detail::call(function, get(), data, size, &plain);
  }

  ChatReply finish(const Listener& listener) {
    for (std::string_view text = next(); !text.empty(); text = next())
      if (listener)
        listener(text);
    return reply();
  }

  Tokenizer tokenizer_;
  std::unique_ptr<wherry_chat, Destroy> chat_;
};

} // namespace wherry

#endif
