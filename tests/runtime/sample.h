// The sample module as bytes that a test can change.
#pragma once

#include "base/os/file.h"
#include "tests/runtime/sample_module.h"

#include <gmock/gmock.h>
#include <wherry/runtime.hpp>

#include <cstring>

namespace wherry {

struct Sample {
  std::string bytes;

  explicit Sample(const char* path = SAMPLE_MODULE) : bytes(FileContents(path).text()) {}

  sample_manifest& manifest() {
    size_t target = bytes.find(std::string("sample\0\0", 8));
    return *reinterpret_cast<sample_manifest*>(
        &bytes.at(target - offsetof(sample_manifest, target)));
  }

  Module load() const { return Module::from_memory(std::as_bytes(std::span(bytes)), "sample.so"); }
};

/// For a function that throws a RuntimeError with this status, and this in its message or hint.
inline auto failsWith(wherry_status status, const std::string& text) {
  using namespace testing;
  return Throws<RuntimeError>(AllOf(Property(&RuntimeError::status, status),
                                    Property(&RuntimeError::what, HasSubstr(text))));
}

} // namespace wherry
