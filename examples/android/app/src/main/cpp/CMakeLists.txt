cmake_minimum_required(VERSION 3.22)
project(model_jni LANGUAGES CXX)

add_library(model_jni SHARED model_jni.cpp)
target_compile_features(model_jni PRIVATE cxx_std_20)

if(ANDROID)
  # Gradle builds each ABI in turn, and each has an SDK of its own.
  set(Wherry_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../../../../sdk/${ANDROID_ABI}/lib/cmake/Wherry)
  target_link_libraries(model_jni PRIVATE log)
  target_link_options(model_jni PRIVATE LINKER:-z,max-page-size=16384)
else()
  # Under a desktop JVM, for trying the native part without a device.
  find_package(JNI QUIET)
  target_include_directories(model_jni PRIVATE ${JAVA_INCLUDE_PATH} ${JAVA_INCLUDE_PATH2})
endif()

find_package(Wherry REQUIRED)
target_link_libraries(model_jni PRIVATE Wherry::runtime)
