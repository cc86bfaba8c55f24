find_package(CLI11 REQUIRED)

add_executable(wherry
  bench.cpp
  camera_flag.cpp
  check.cpp
  check_data_set.cpp
  check_dump.cpp
  command_line.cpp
  compare.cpp
  compile.cpp
  compile_flags.cpp
  completion.cpp
  devices.cpp
  doctor.cpp
  findings.cpp
  gpu_flags.cpp
  inspect.cpp
  job.cpp
  main.cpp
  own_dsp.cpp
  picture_flags.cpp
  probe_model.cpp
  quantize.cpp
  report.cpp
  run.cpp
  sdk.cpp
  table.cpp
  targets.cpp
  tracker.cpp
  trial.cpp
  tune.cpp
  tuner.cpp
  tuning_flag.cpp
)
target_link_libraries(wherry PRIVATE wherry_driver wherry_io wherry_quantize wherry_remote wherry_tune
  CLI11::CLI11)
target_compile_options(wherry PRIVATE $<$<CONFIG:Release>:-O1>)
wherry_precompile(wherry)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS WHERRY_VERSION="${PROJECT_VERSION}")
set_target_properties(wherry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WHERRY_BIN_DIR})

set(share ${PROJECT_BINARY_DIR}/share)
configure_file(report.html ${WHERRY_SHARE_DIR}/report.html COPYONLY)
configure_file(completion/wherry.bash ${share}/bash-completion/completions/wherry COPYONLY)
configure_file(completion/wherry.zsh ${share}/zsh/site-functions/_wherry COPYONLY)
configure_file(completion/wherry.fish ${share}/fish/vendor_completions.d/wherry.fish COPYONLY)

add_executable(wherry-compiler ${PROJECT_SOURCE_DIR}/compiler/main.cpp)
target_link_libraries(wherry-compiler PRIVATE wherry_compiler wherry_driver_message)
set_target_properties(wherry-compiler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WHERRY_LIBEXEC_DIR})
add_dependencies(wherry wherry-compiler)
