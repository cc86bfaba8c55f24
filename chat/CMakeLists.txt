# Text generation, which is a library of its own so that other models do not pay for it. Like the
# runtime it is freestanding, and runtime/cross builds it for every target.
include(Sources.cmake)
add_library(wherry_tokenizer OBJECT ${WHERRY_TOKENIZER_SOURCES})
target_include_directories(wherry_tokenizer PUBLIC ${PROJECT_SOURCE_DIR} include ../runtime/include)
target_include_directories(wherry_tokenizer SYSTEM PUBLIC ${WHERRY_DLPACK_DIR})
target_link_libraries(wherry_tokenizer PUBLIC wherry_abi)
add_library(wherry_chat STATIC ${WHERRY_GENERATION_SOURCES})
target_link_libraries(wherry_chat PUBLIC wherry_tokenizer wherry_runtime)
set_target_properties(wherry_chat PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${WHERRY_LIB_DIR})
foreach(library wherry_tokenizer wherry_chat)
  target_compile_options(${library} PRIVATE ${WHERRY_FREESTANDING_FLAGS})
  set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
if(WHERRY_SERVER_ONLY)
  return()
endif()

# The host's half.
wherry_library(chat_pack
  SOURCES pack/gguf.cpp pack/hugging_face.cpp pack/pack.cpp pack/source.cpp
          pack/template_functions.cpp pack/template_lexer.cpp pack/template_parser.cpp
          pack/unicode_tables.cpp
  LINKS wherry_checkpoints wherry_tokenizer)
set_target_properties(wherry_chat_pack PROPERTIES UNITY_BUILD ON)
target_compile_options(wherry_chat_pack PRIVATE $<$<CONFIG:Release>:-O1>)
