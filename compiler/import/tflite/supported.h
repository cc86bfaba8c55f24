#pragma once

#include "compiler/import/tflite/file.h"

namespace wherry::tflite_import {

/// Whether its kind has an importer, which may yet refuse its types or options.
bool isSupported(const File& file, const fb::Operator& op);

} // namespace wherry::tflite_import
