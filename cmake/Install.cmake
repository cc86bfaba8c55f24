# The build tree has the shape of an installation, so installing is copying: whatever is under
# bin/, lib/, libexec/ and share/ goes, and no file needs naming here.
set(sdk ${WHERRY_SHARE_DIR}/sdk)
include(CMakePackageConfigHelpers)
foreach(folder ${sdk}/lib/cmake/Wherry ${WHERRY_LIB_DIR}/cmake/wherry)
  write_basic_package_version_file(${folder}/wherry-config-version.cmake
    COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
endforeach()
configure_file(runtime/sdk/wherry-config.cmake ${sdk}/lib/cmake/Wherry/ COPYONLY)
configure_file(cmake/package/wherry-config.cmake ${WHERRY_LIB_DIR}/cmake/wherry/ COPYONLY)
configure_file(runtime/sdk/GuessTarget.cmake ${WHERRY_LIB_DIR}/cmake/wherry/ COPYONLY)
configure_file(runtime/sdk/wherry.pc.in ${sdk}/lib/pkgconfig/wherry.pc @ONLY)

foreach(folder bin lib libexec share)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/${folder} DESTINATION . USE_SOURCE_PERMISSIONS
          PATTERN wherry-opt EXCLUDE)
endforeach()
install(DIRECTORY ${sdk}/include ${sdk}/share DESTINATION .)
install(DIRECTORY ${sdk}/lib/pkgconfig DESTINATION lib)

if(WHERRY_SELF_CONTAINED)
  wherry_make_self_contained()
endif()
if(SKBUILD)
  install(CODE "
    file(GLOB programs RELATIVE \"${WHERRY_BIN_DIR}\" \"${WHERRY_BIN_DIR}/*\")
    list(REMOVE_ITEM programs wherry-opt)
    foreach(program IN LISTS programs)
      file(INSTALL \"${PROJECT_SOURCE_DIR}/python/launcher.py\" TYPE PROGRAM
           DESTINATION \"${SKBUILD_SCRIPTS_DIR}\" RENAME \${program})
    endforeach()")
endif()
