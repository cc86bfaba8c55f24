# libwherry_chat.a is both lists. The first needs no runtime.
set(WHERRY_TOKENIZER_SOURCES
  failure.cpp jinja/functions.cpp jinja/render.cpp jinja/strings.cpp jinja/value.cpp tokenizer.cpp
  tokenizer_api.cpp unicode.cpp words.cpp)
set(WHERRY_GENERATION_SOURCES conversation.cpp local_model.cpp reply.cpp sampler.cpp)
