find_program(WHERRY_FILECHECK FileCheck HINTS ${WHERRY_LLVM_TOOLS_DIR} ${WHERRY_LLVM_TOOLS_DIR}/../libexec/llvm)
add_test(NAME rewrite
         COMMAND ${PROJECT_SOURCE_DIR}/.venv/bin/lit --verbose ${CMAKE_CURRENT_SOURCE_DIR}
                 --param opt=$<TARGET_FILE:wherry-opt> --param filecheck=${WHERRY_FILECHECK}
                 --param output=${CMAKE_CURRENT_BINARY_DIR})
