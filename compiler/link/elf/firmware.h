// The .elf form: the model, the device server and a board's start-up code, as one image.
#pragma once

#include "base/module/module_info.h"
#include "compiler/link/object_format.h"
#include "compiler/target/board.h"

namespace wherry {

/// Throws if `target` is not one that firmware can be made for.
Board firmwareBoard(const Target& target);

/// Throws, with the figures and the layers that cost most, if the model does not fit the board.
void writeFirmware(Parts parts, const ModuleInfo& info, Machine& machine, const Board& board,
                   PendingFile& output);

} // namespace wherry
