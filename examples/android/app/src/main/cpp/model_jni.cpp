// The native half of Model.java.
#include <jni.h>
#include <wherry/runtime.hpp>

#if defined(__ANDROID__)
#include <android/log.h>
#else
#include <cstdio>
#endif

namespace {

struct Model {
  wherry::Instance instance;
  /// The runtime reads inputs in place, and Java may move its arrays, so it gets this copy.
  std::vector<float> input;
};

/// An app's standard error goes nowhere, so a failure is sent to the log, and then to Java.
void report(JNIEnv* env, const std::exception& error) {
#if defined(__ANDROID__)
  __android_log_write(ANDROID_LOG_ERROR, "wherry", error.what());
#else
  std::fprintf(stderr, "E wherry: %s\n", error.what());
#endif
  env->ThrowNew(env->FindClass("java/lang/RuntimeException"), error.what());
}

std::string toString(JNIEnv* env, jstring text) {
  std::string result(env->GetStringUTFLength(text), '\0');
  env->GetStringUTFRegion(text, 0, env->GetStringLength(text), result.data());
  return result;
}

} // namespace

extern "C" {

JNIEXPORT jlong JNICALL Java_org_wherry_example_Model_open(JNIEnv* env, jclass, jstring path,
                                                           jint threads) try {
  auto module = wherry::Module::load(toString(env, path));
  return reinterpret_cast<jlong>(
      new Model{wherry::Instance(module, {.threads = static_cast<uint32_t>(threads)}), {}});
} catch (const std::exception& error) {
  report(env, error);
  return 0;
}

JNIEXPORT jfloatArray JNICALL Java_org_wherry_example_Model_run(JNIEnv* env, jclass, jlong handle,
                                                                jfloatArray input) try {
  Model& model = *reinterpret_cast<Model*>(handle);
  model.input.resize(env->GetArrayLength(input));
  env->GetFloatArrayRegion(input, 0, static_cast<jsize>(model.input.size()), model.input.data());
  model.instance.set_input(0, model.input);
  model.instance.run();

  std::span<const float> output = model.instance.output<float>(0);
  jfloatArray result = env->NewFloatArray(static_cast<jsize>(output.size()));
  if (result)
    env->SetFloatArrayRegion(result, 0, static_cast<jsize>(output.size()), output.data());
  return result;
} catch (const std::exception& error) {
  report(env, error);
  return nullptr;
}

JNIEXPORT void JNICALL Java_org_wherry_example_Model_close(JNIEnv*, jclass, jlong handle) {
  delete reinterpret_cast<Model*>(handle);
}

} // extern "C"
