// Fourier transforms of real int16 or int32 signals, which round and wrap just where the
// fixed-point KISS FFT in TFLite Micro does. Both directions divide by the length.
#pragma once

#include "compiler/import/common/fourier.h"

namespace wherry::tflite_import {

/// From [rows, length] to the first length / 2 + 1 bins of each row, and the other way about.
graph::Complex fixedSpectrum(const graph::Expr& signal);
graph::Expr fixedSignal(const graph::Complex& spectrum);

} // namespace wherry::tflite_import
