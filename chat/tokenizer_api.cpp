// The tokenizer's calls of chat.h.
#include "chat/failure.h"
#include "chat/jinja/render.h"
#include "chat/tokenizer.h"
#include "chat/unicode.h"

namespace wherry::chat {
namespace {

/// With a zero after the last element, so that even an empty result is not null.
template <typename T>
wherry_status handOver(List<T>& list, T** data, size_t* size, wherry_error* error) {
  list.add(T{});
  if (list.failed())
    return outOfMemory(error);
  *size = list.size() - 1;
  *data = list.take();
  return WHERRY_OK;
}

} // namespace
} // namespace wherry::chat

using namespace wherry::chat;

wherry_status wherry_tokenizer_open(const void* bytes, size_t size,
                                    const wherry_tokenizer** tokenizer, wherry_error* error) {
  if (!bytes || !tokenizer)
    return nullArgument(error);
  if (reinterpret_cast<uintptr_t>(bytes) % 8)
    return fail(error, WHERRY_ERROR_ARGUMENT, "", "the tokenizer is not aligned to 8 bytes");
  const auto* tables = static_cast<const wherry_tokenizer*>(bytes);
  if (size >= sizeof *tables && tables->format > kTextFormat)
    return fail(error, WHERRY_ERROR_FORMAT, "use the SDK of the release that compiled the module",
                "the tokenizer has format version %u, and this library reads up to %u",
                tables->format, kTextFormat);
  if (size < sizeof *tables || tables->format != kTextFormat || tables->bytes != size)
    return fail(error, WHERRY_ERROR_FORMAT, "compile the model again", "the tokenizer is damaged");
  *tokenizer = tables;
  return WHERRY_OK;
}

size_t wherry_tokenizer_size(const wherry_tokenizer* tokenizer) { return tokenizer->kinds.count; }

int32_t wherry_tokenizer_find(const wherry_tokenizer* tokenizer, const char* text, size_t size) {
  const wherry_tokenizer& tables = *tokenizer;
  Span<TokenKind> kinds = tables[tables.kinds];
  for (size_t token = 0; token < kinds.size; ++token)
    if (Bytes piece = pieceOf(tables, token); kinds[token] >= TokenKind::Added &&
                                              piece.size == size &&
                                              piece.commonPrefix({text, size}) == size)
      return token;
  return findPiece(tables, {text, size});
}

wherry_status wherry_tokenizer_encode(const wherry_tokenizer* tokenizer, const char* text,
                                      size_t size, uint32_t flags, int32_t** tokens, size_t* count,
                                      wherry_error* error) {
  if (!tokenizer || (!text && size) || !tokens || !count)
    return nullArgument(error);
  const wherry_tokenizer& tables = *tokenizer;
  List<Char> chars;
  List<int32_t> result;
  Char mark = flags & WHERRY_TEXT_SPECIAL ? 0 : kFromUser;
  if (flags & WHERRY_TEXT_FRAMED)
    result.add(tables[tables.before]);
  if (wherry_status status = readText({text, size}, mark, "the text", chars, error))
    return status;
  if (wherry_status status = encode(tables, chars.span(), result, error))
    return status;
  if (flags & WHERRY_TEXT_FRAMED)
    result.add(tables[tables.after]);
  return handOver(result, tokens, count, error);
}

wherry_status wherry_tokenizer_decode(const wherry_tokenizer* tokenizer, const int32_t* tokens,
                                      size_t count, uint32_t flags, char** text, size_t* size,
                                      wherry_error* error) {
  if (!tokenizer || (!tokens && count) || !text || !size)
    return nullArgument(error);
  Decoder decoder;
  List<char> result;
  decoder.start(*tokenizer, flags & WHERRY_TEXT_SPECIAL, /*continues=*/false);
  for (int32_t token : Span<int32_t>{tokens, count})
    decoder.add(token, result);
  decoder.finish(result);
  return decoder.failed() ? outOfMemory(error) : handOver(result, text, size, error);
}

wherry_status wherry_tokenizer_apply_template(const wherry_tokenizer* tokenizer,
                                              const wherry_message* messages, size_t message_count,
                                              const wherry_variable* variables,
                                              size_t variable_count, char** text, size_t* size,
                                              int32_t** tokens, size_t* count,
                                              wherry_error* error) {
  if (!tokenizer || (!messages && message_count) || !text != !size || !tokens != !count)
    return nullArgument(error);
  List<Char> prompt;
  List<char> bytes;
  List<int32_t> ids;
  wherry_status status = jinja::render(*tokenizer, {messages, message_count},
                                       {variables, variable_count}, prompt, error);
  if (!status && tokens)
    status = encode(*tokenizer, prompt.span(), ids, error);
  if (!status && tokens)
    status = handOver(ids, tokens, count, error);
  if (status || !text)
    return status;
  writeUtf8(prompt.span(), bytes);
  status = handOver(bytes, text, size, error);
  if (status && tokens) {
    libc::release(*tokens);
    *tokens = nullptr;
  }
  return status;
}
