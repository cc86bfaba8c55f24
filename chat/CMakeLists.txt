# Text generation, which is a library of its own so that other models do not pay for it. Like the
# runtime it is freestanding, and runtime/cross builds it for every target.
add_library(wherry_chat_headers INTERFACE)
target_include_directories(wherry_chat_headers INTERFACE include ${PROJECT_SOURCE_DIR}/runtime/include)
target_include_directories(wherry_chat_headers SYSTEM INTERFACE ${WHERRY_DLPACK_DIR})

include(Sources.cmake)
wherry_library(tokenizer SOURCES ${WHERRY_TOKENIZER_SOURCES} LINKS wherry_chat_headers)
wherry_library(chat SOURCES ${WHERRY_GENERATION_SOURCES} LINKS wherry_tokenizer wherry_runtime)
foreach(library wherry_tokenizer wherry_chat)
  target_compile_options(${library} PRIVATE ${WHERRY_FREESTANDING_FLAGS})
endforeach()

# The host's half.
wherry_library(chat_pack
  SOURCES pack/gguf.cpp pack/hugging_face.cpp pack/pack.cpp pack/source.cpp
          pack/template_functions.cpp pack/template_lexer.cpp pack/template_parser.cpp
          pack/unicode_tables.cpp
  LINKS wherry_checkpoints wherry_tokenizer)
set_target_properties(wherry_chat_pack PROPERTIES UNITY_BUILD ON)
target_compile_options(wherry_chat_pack PRIVATE $<$<CONFIG:Release>:-O1>)
