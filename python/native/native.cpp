#include "python/native/native.h"

#include "base/os/file.h"

#include <nanobind/ndarray.h>
#include <pthread.h>
#include <unistd.h>

#include <ctime>
#include <vector>

namespace wherry::python {
namespace {

constexpr int64_t kSignalPeriodMs = 80;

thread_local int64_t lastAskedMs = 0;
unsigned forks = 0;

int64_t nowMs() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

/// NumPy cannot take bfloat16 through DLPack, so this hands it the same memory as uint16.
nb::object bfloat16Bits(nb::handle source) {
  nb::ndarray<nb::ro, nb::device::cpu> array;
  constexpr nb::dlpack::dtype kBfloat16 = {uint8_t(nb::dlpack::dtype_code::Bfloat), 16, 1};
  if (!nb::try_cast(source, array, /*convert=*/false) || array.dtype() != kBfloat16)
    return nb::none();
  std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  auto* keeper = new decltype(array)(array);
  nb::capsule owner(keeper,
                    [](void* kept) noexcept { delete static_cast<decltype(keeper)>(kept); });
  return nb::ndarray<nb::numpy, const uint16_t>(static_cast<const uint16_t*>(array.data()),
                                                shape.size(), shape.data(), owner,
                                                array.stride_ptr())
      .cast();
}

} // namespace

nb::str decoded(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeFSDefaultAndSize(text.data(), text.size()));
}

void raise(const char* kind, std::string_view message, std::string_view hint) {
  raise(nb::module_::import_("wherry._errors").attr(kind)(decoded(message), decoded(hint)));
}

void raise(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void restartSignalTimer() { lastAskedMs = nowMs(); }

bool signalled() {
  if (nowMs() - lastAskedMs < kSignalPeriodMs)
    return false;
  restartSignalTimer();
  // Python runs handlers on the main thread alone.
  if (gettid() != getpid())
    return false;
  nb::gil_scoped_acquire held;
  return PyErr_CheckSignals() != 0;
}

unsigned forkGeneration() { return forks; }

bool Buffer::tryOpen(nb::handle array, bool writable) {
  PyBuffer_Release(&view_);
  // Asking for no format lets through types that the buffer protocol cannot name, as bfloat16.
  return PyObject_GetBuffer(array.ptr(), &view_,
                            PyBUF_C_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0)) == 0;
}

void Buffer::open(nb::handle array, bool writable) {
  if (!tryOpen(array, writable))
    throw nb::python_error();
}

nb::tuple tupleOf(std::span<const int64_t> dims) {
  nb::list sizes;
  for (int64_t size : dims)
    sizes.append(size);
  return nb::tuple(sizes);
}

} // namespace wherry::python

NB_MODULE(_native, module) {
  using namespace wherry::python;
  // A module that a global holds at exit is no leak.
  nb::set_leak_warnings(false);
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
  module.attr("VERSION") = WHERRY_VERSION;
  module.def("install_root", [] { return decoded(wherry::installRoot().native()); });
  module.def("bfloat16_bits", bfloat16Bits);
  bindRuntime(module);
  bindChat(module);
  bindDevice(module);
  bindInspect(module);
  bindSession(module);
  bindSpeech(module);
}
