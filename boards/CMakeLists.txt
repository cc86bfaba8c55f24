# Boards are data that the compiler reads when it makes firmware, so building them is copying them.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*)
foreach(file IN LISTS files)
  add_custom_command(OUTPUT ${WHERRY_SHARE_DIR}/boards/${file}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file}
                             ${WHERRY_SHARE_DIR}/boards/${file}
                     DEPENDS ${file} COMMENT "Copying boards/${file}")
endforeach()
list(TRANSFORM files PREPEND ${WHERRY_SHARE_DIR}/boards/)
add_custom_target(wherry_boards ALL DEPENDS ${files})

# Programs know the root of an installation by this folder, and tests run before it is filled.
file(MAKE_DIRECTORY ${WHERRY_LIBEXEC_DIR})
