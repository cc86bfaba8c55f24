// The chat's calls of chat.h: the messages, around a Generator.
#include "chat/failure.h"
#include "chat/jinja/render.h"
#include "chat/local_model.h"
#include "chat/reply.h"

using namespace wherry::chat;

struct wherry_chat {
  /// Without a `model`, it is the local one.
  wherry_chat(const wherry_tokenizer& tables, const wherry_language_model* model,
              const wherry_chat_options& options)
      : tables(tables), generator(tables, model ? *model : local.calls(), options) {}
  wherry_chat(const wherry_chat&) = delete;
  wherry_chat& operator=(const wherry_chat&) = delete;
  ~wherry_chat() { erase(0, SIZE_MAX); }

  static void* operator new(size_t bytes) noexcept { return libc::reallocate(nullptr, bytes); }
  static void operator delete(void* memory) { libc::release(memory); }

  /// A message is one allocation, which starts with its role.
  wherry_status add(const char* role, Bytes content, wherry_error* error) {
    List<char> copy;
    size_t roleBytes = libc::length(role) + 1, count = messages.size();
    copy.add({role, roleBytes});
    copy.add(content);
    copy.add('\0');
    if (copy.failed() || !messages.resize(count + 1))
      return outOfMemory(error);
    char* memory = copy.take();
    messages[count] = {memory, memory + roleBytes, content.size};
    return WHERRY_OK;
  }

  void erase(size_t first, size_t count) {
    size_t kept = 0;
    for (size_t at = 0; at < messages.size(); ++at) {
      if (at >= first && at - first < count)
        libc::release(const_cast<char*>(messages[at].role));
      else
        messages[kept++] = messages[at];
    }
    messages.resize(kept);
  }

  /// Has a reply that has ended join the conversation, or takes back a turn that failed.
  wherry_status endTurn(wherry_status status, wherry_error* error) {
    wherry_reply reply = generator.reply();
    if (!status && turnStart != kNoTurn)
      status = add("assistant", {reply.text, reply.text_size}, error);
    if (status)
      erase(turnStart, SIZE_MAX);
    turnStart = kNoTurn;
    return status;
  }

  wherry_status abandonReply(wherry_error* error) {
    generator.abandon();
    return endTurn(WHERRY_OK, error);
  }

  wherry_status startTurn(const wherry_reply_options& options, wherry_error* error) {
    List<Char> prompt;
    List<int32_t> tokens;
    if (wherry_status status = jinja::render(
            tables, messages.span(), {options.variables, options.variable_count}, prompt, error))
      return status;
    if (wherry_status status = encode(tables, prompt.span(), tokens, error))
      return status;
    return generator.start(tokens.span(), /*continues=*/false, options, error);
  }

  static constexpr size_t kNoTurn = SIZE_MAX;

  const wherry_tokenizer& tables;
  LocalModel local;
  Generator generator;
  List<wherry_message> messages;
  /// How many messages there were before the open turn.
  size_t turnStart = kNoTurn;
};

namespace {

constexpr wherry_reply_options kReplyDefaults = WHERRY_REPLY_DEFAULTS;

wherry_status createChat(const wherry_tokenizer& tables, const wherry_language_model* model,
                         const wherry_chat_options* given, wherry_chat*& chat,
                         wherry_error* error) {
  wherry_chat_options options = given ? *given : wherry_chat_options{};
  if (tables.context && options.context > tables.context)
    return fail(error, WHERRY_ERROR_ARGUMENT, "ask for no more than that, or leave it out",
                "a context of %u tokens is more than the model's own, which is %u", options.context,
                tables.context);
  chat = new wherry_chat(tables, model, options);
  return chat ? WHERRY_OK : outOfMemory(error);
}

} // namespace

wherry_status wherry_module_tokenizer(const wherry_module* module,
                                      const wherry_tokenizer** tokenizer, wherry_error* error) {
  if (!module)
    return nullArgument(error);
  size_t size = 0;
  if (const void* bytes = wherry_module_attachment(module, WHERRY_TEXT_ATTACHMENT, &size))
    return wherry_tokenizer_open(bytes, size, tokenizer, error);
  return fail(error, WHERRY_ERROR_ARGUMENT,
              "compile a GGUF file, or a model's folder that has a tokenizer.json",
              "the module has no tokenizer");
}

wherry_status wherry_chat_create(wherry_module* module,
                                 const wherry_instance_options* instance_options,
                                 const wherry_chat_options* options, wherry_chat** chat,
                                 wherry_error* error) {
  if (!chat)
    return nullArgument(error);
  *chat = nullptr;
  const wherry_tokenizer* tables = nullptr;
  wherry_status status = wherry_module_tokenizer(module, &tables, error);
  if (!status)
    status = createChat(*tables, nullptr, options, *chat, error);
  if (status)
    return status;
  status = (*chat)->local.open(module, instance_options, error);
  if (status) {
    delete *chat;
    *chat = nullptr;
  }
  return status;
}

wherry_status wherry_chat_create_over(const wherry_tokenizer* tokenizer,
                                      const wherry_language_model* model,
                                      const wherry_chat_options* options, wherry_chat** chat,
                                      wherry_error* error) {
  if (!tokenizer || !model || !model->feed || !model->rewind || !chat)
    return nullArgument(error);
  *chat = nullptr;
  return createChat(*tokenizer, model, options, *chat, error);
}

void wherry_chat_destroy(wherry_chat* chat) { delete chat; }

wherry_status wherry_chat_add(wherry_chat* chat, const wherry_message* message,
                              wherry_error* error) {
  if (!chat || !message)
    return nullArgument(error);
  // It may be one of the conversation's own, which ending a reply would move.
  wherry_message copy = *message;
  List<Char> unused;
  wherry_status status = jinja::readMessage(copy, unused, error);
  if (!status)
    status = chat->abandonReply(error);
  if (status)
    return status;
  return chat->add(copy.role, {copy.content, copy.content_size}, error);
}

const wherry_message* wherry_chat_messages(const wherry_chat* chat, size_t* count) {
  *count = chat->messages.size();
  return chat->messages.data();
}

void wherry_chat_erase(wherry_chat* chat, size_t first, size_t count) {
  chat->abandonReply(nullptr);
  chat->erase(first, count);
}

wherry_status wherry_chat_send(wherry_chat* chat, const char* text, size_t size,
                               const wherry_reply_options* options, wherry_error* error) {
  if (!chat)
    return nullArgument(error);
  if (wherry_status status = chat->abandonReply(error))
    return status;
  chat->turnStart = chat->messages.size();
  wherry_status status = text ? chat->add("user", {text, size}, error) : WHERRY_OK;
  if (!status)
    status = chat->startTurn(options ? *options : kReplyDefaults, error);
  return !status && chat->generator.isOpen() ? WHERRY_OK : chat->endTurn(status, error);
}

wherry_status wherry_chat_complete(wherry_chat* chat, const int32_t* tokens, size_t count,
                                   const wherry_reply_options* options, wherry_error* error) {
  if (!chat || (!tokens && count))
    return nullArgument(error);
  if (wherry_status status = chat->abandonReply(error))
    return status;
  return chat->generator.start({tokens, count}, /*continues=*/true,
                               options ? *options : kReplyDefaults, error);
}

wherry_status wherry_chat_next(wherry_chat* chat, const char** text, size_t* size,
                               wherry_error* error) {
  if (!chat || !text || !size)
    return nullArgument(error);
  Bytes piece;
  wherry_status status = chat->generator.next(piece, error);
  *text = piece.size ? piece.data : "";
  *size = piece.size;
  return chat->generator.isOpen() ? status : chat->endTurn(status, error);
}

void wherry_chat_cancel(wherry_chat* chat) {
  chat->generator.cancel();
  chat->local.cancel();
}

void wherry_chat_reply(const wherry_chat* chat, wherry_reply* reply) {
  *reply = chat->generator.reply();
}
