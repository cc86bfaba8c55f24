/* Text generation with a language model's module: its tokenizer, its chat template, and sampling.
 *
 * This is libwherry_chat.a, which goes beside the runtime. All text is UTF-8, and failures are as
 * in runtime.h. Whatever a call returns through `char**` or `int32_t**` is the caller's to free().
 */
#ifndef WHERRY_CHAT_H
#define WHERRY_CHAT_H

#include <wherry/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  WHERRY_ERROR_TEMPLATE = 100,    /* there is no chat template, or it refused the messages */
  WHERRY_ERROR_CONTEXT_FULL = 101 /* the prompt and the reply have more tokens than the context */
};

/* ---- Tokenizers. One lies inside its module, needs no release, and serves any number of threads.
 */

typedef struct wherry_tokenizer wherry_tokenizer;

#define WHERRY_TEXT_ATTACHMENT "text"

WHERRY_API wherry_status wherry_module_tokenizer(const wherry_module* module,
                                                 const wherry_tokenizer** tokenizer,
                                                 wherry_error* error);

/* Takes a module's WHERRY_TEXT_ATTACHMENT, aligned to 8 bytes, and does not copy it. */
WHERRY_API wherry_status wherry_tokenizer_open(const void* bytes, size_t size,
                                               const wherry_tokenizer** tokenizer,
                                               wherry_error* error);

/* One more than the greatest id. */
WHERRY_API size_t wherry_tokenizer_size(const wherry_tokenizer* tokenizer);

/* The id of the token that is exactly this text, or -1. */
WHERRY_API int32_t wherry_tokenizer_find(const wherry_tokenizer* tokenizer, const char* text,
                                         size_t size);

enum {
  /* In encoding, text that spells a control token becomes that token: never give it for a user's
   * text. In decoding, control tokens are spelled out, and not skipped. */
  WHERRY_TEXT_SPECIAL = 1,
  /* Encoding adds the tokens that the model expects around a text, such as BOS. */
  WHERRY_TEXT_FRAMED = 2
};

WHERRY_API wherry_status wherry_tokenizer_encode(const wherry_tokenizer* tokenizer,
                                                 const char* text, size_t size, uint32_t flags,
                                                 int32_t** tokens, size_t* count,
                                                 wherry_error* error);

/* Bytes that make no character become U+FFFD. A zero byte follows the text. */
WHERRY_API wherry_status wherry_tokenizer_decode(const wherry_tokenizer* tokenizer,
                                                 const int32_t* tokens, size_t count,
                                                 uint32_t flags, char** text, size_t* size,
                                                 wherry_error* error);

typedef struct wherry_message {
  const char* role; /* "system", "user", "assistant" or another word that the template knows */
  const char* content;
  size_t content_size;
} wherry_message;

enum { WHERRY_VARIABLE_TEXT = 0, WHERRY_VARIABLE_BOOL = 1, WHERRY_VARIABLE_INT = 2 };

/* For the chat template, such as Qwen 3's enable_thinking. add_generation_prompt starts true. */
typedef struct wherry_variable {
  const char* name;
  int32_t type;
  int32_t number;
  const char* text;
} wherry_variable;

/* Applies the chat template. No message's content and no variable becomes a control token. Either
 * `text` and `size`, or `tokens` and `count`, may be null. */
WHERRY_API wherry_status wherry_tokenizer_apply_template(
    const wherry_tokenizer* tokenizer, const wherry_message* messages, size_t message_count,
    const wherry_variable* variables, size_t variable_count, char** text, size_t* size,
    int32_t** tokens, size_t* count, wherry_error* error);

/* ---- Chats. One holds a conversation and the model's cache, and serves one thread at a time. */

typedef struct wherry_chat wherry_chat;

#define WHERRY_DEFAULT_CHUNK 256

/* Zeros select the defaults. */
typedef struct wherry_chat_options {
  uint32_t context; /* the most tokens in a prompt and its reply; 0 for the model's own limit */
  uint32_t chunk;   /* the most tokens of a prompt in one run, which sets the arena */
} wherry_chat_options;

/* Makes an instance of its own, which keeps the module loaded. Both options may be null. */
WHERRY_API wherry_status wherry_chat_create(wherry_module* module,
                                            const wherry_instance_options* instance_options,
                                            const wherry_chat_options* options, wherry_chat** chat,
                                            wherry_error* error);

/* A model that runs somewhere else. Its cache is empty at first. */
typedef struct wherry_language_model {
  void* context;
  /* Adds tokens to the cache, or none if it fails. The logits that follow the last token must stay
   * until the next call. */
  wherry_status (*feed)(void* context, const int32_t* tokens, size_t count, const float** logits,
                        size_t* logit_count, wherry_error* error);
  /* Keeps the first `length` tokens. */
  wherry_status (*rewind)(void* context, size_t length, wherry_error* error);
} wherry_language_model;

WHERRY_API wherry_status wherry_chat_create_over(const wherry_tokenizer* tokenizer,
                                                 const wherry_language_model* model,
                                                 const wherry_chat_options* options,
                                                 wherry_chat** chat, wherry_error* error);

/* Null is allowed. */
WHERRY_API void wherry_chat_destroy(wherry_chat* chat);

/* Copies a message to the end of the conversation: a system prompt, or an earlier turn. */
WHERRY_API wherry_status wherry_chat_add(wherry_chat* chat, const wherry_message* message,
                                         wherry_error* error);

/* The conversation, which holds until it next changes. A reply joins it when it ends. */
WHERRY_API const wherry_message* wherry_chat_messages(const wherry_chat* chat, size_t* count);

/* Removes up to `count` messages, from number `first` on. */
WHERRY_API void wherry_chat_erase(wherry_chat* chat, size_t first, size_t count);

/* Start from WHERRY_REPLY_DEFAULTS. A negative number stands for the model's own setting. */
typedef struct wherry_reply_options {
  int32_t max_tokens;       /* negative for no limit */
  float temperature;        /* 0 is greedy */
  int32_t top_k;            /* 0 keeps all */
  float top_p;              /* 1 keeps all */
  float min_p;              /* 0 keeps all */
  float repetition_penalty; /* on every token of the prompt and the reply; 1 is none */
  int64_t seed;             /* negative for one from the clock */
  const char* const* stop;  /* the reply ends before the first of these */
  size_t stop_count;
  const wherry_variable* variables;
  size_t variable_count;
} wherry_reply_options;

#define WHERRY_REPLY_DEFAULTS {-1, -1.0F, -1, -1.0F, -1.0F, -1.0F, -1, NULL, 0, NULL, 0}

/* Adds the user's message and starts a reply, which wherry_chat_next computes. With null for
 * `text` it replies to the conversation as it stands. `options` may be null. If this call or the
 * reply fails, the conversation is as it was before. A reply that is still open counts as
 * cancelled, here and in any other call that changes the conversation. */
WHERRY_API wherry_status wherry_chat_send(wherry_chat* chat, const char* text, size_t size,
                                          const wherry_reply_options* options, wherry_error* error);

/* Starts to continue these tokens, with no template and outside the conversation. */
WHERRY_API wherry_status wherry_chat_complete(wherry_chat* chat, const int32_t* tokens,
                                              size_t count, const wherry_reply_options* options,
                                              wherry_error* error);

/* Runs the model until there is more text, in whole characters. `*size` is 0 once the reply has
 * ended. The text holds until the next call, and no zero byte follows it. */
WHERRY_API wherry_status wherry_chat_next(wherry_chat* chat, const char** text, size_t* size,
                                          wherry_error* error);

/* May be called from any thread, or a signal's handler. The open reply ends with the text that it
 * has. It does nothing to a later one. */
WHERRY_API void wherry_chat_cancel(wherry_chat* chat);

enum {
  WHERRY_FINISH_OPEN = 0,
  WHERRY_FINISH_STOP = 1,   /* a stop token or a stop string */
  WHERRY_FINISH_LENGTH = 2, /* max_tokens */
  WHERRY_FINISH_CANCELLED = 3,
  WHERRY_FINISH_FAILED = 4
};

typedef struct wherry_reply {
  const char* text;
  size_t text_size;
  const int32_t* tokens; /* without the stop token */
  size_t token_count;
  const int32_t* prompt_tokens;
  size_t prompt_token_count;
  size_t cached_token_count; /* of the prompt, which did not need to be run again */
  int32_t finish;
} wherry_reply;

/* The last reply so far. It holds until the chat is next used. */
WHERRY_API void wherry_chat_reply(const wherry_chat* chat, wherry_reply* reply);

#ifdef __cplusplus
}
#endif

#endif
