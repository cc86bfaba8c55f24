// What the parts of wherry._native share: the runtime, the link to a device, and session/.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <span>
#include <string>
#include <string_view>

/// In place of nanobind's own, since a model's names and a device's words need not be UTF-8. Other
/// bytes cross as surrogates, as they do in Python's file names.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, io_name("str | bytes", "str"))

  bool from_python(handle given, uint32_t, cleanup_list*) noexcept {
    object text = isinstance<str>(given)
                      ? steal(PyUnicode_AsEncodedString(given.ptr(), "utf-8", "surrogateescape"))
                      : borrow(given);
    PyErr_Clear();
    if (!text || !isinstance<bytes>(text))
      return false;
    value.assign(PyBytes_AsString(text.ptr()), PyBytes_Size(text.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};

namespace wherry::python {

namespace nb = nanobind;

/// Raises the class of that name in wherry._errors. The GIL must be held.
[[noreturn]] void raise(const char* kind, std::string_view message, std::string_view hint = {});
[[noreturn]] void raise(nb::handle exception);

/// A path or a name as Python's os.fsdecode would give it.
nb::str decoded(std::string_view text);

/// Starts the wait after which signalled() next troubles Python, so that a short call never does.
void restartSignalTimer();
/// Runs Python's signal handlers now and then, from a thread that has released the GIL. True if
/// one raised, and then its exception is pending.
bool signalled();

/// How many fork() calls lie between the first process and this one. Neither threads nor children
/// survive one, so what was made in an earlier generation must be left alone.
unsigned forkGeneration();

/// The memory of a dense, row-major array, which stays where it is for as long as this lives.
class Buffer {
public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  /// False, with the exception pending, if the array is not such a one.
  bool tryOpen(nb::handle array, bool writable = false);
  void open(nb::handle array, bool writable = false);

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), size_t(view_.len)};
  }
  std::span<int64_t> dims() const { return {view_.shape, size_t(view_.ndim)}; }

private:
  Py_buffer view_ = {};
};

/// A NumPy array, as the stub calls it.
struct Array : nb::object {
  NB_OBJECT_DEFAULT(Array, nb::object, "numpy.typing.NDArray[typing.Any]", PyObject_CheckBuffer)
};

nb::tuple tupleOf(std::span<const int64_t> dims);

void bindRuntime(nb::module_& module);
void bindChat(nb::module_& module);
void bindDevice(nb::module_& module);
void bindInspect(nb::module_& module);
void bindSession(nb::module_& module);
void bindSpeech(nb::module_& module);

} // namespace wherry::python
