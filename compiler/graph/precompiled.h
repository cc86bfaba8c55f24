// For the libraries that work on the graph, whose generated classes are slow to parse.
#pragma once

#include "compiler/precompiled.h"

// Second, as the other must be the first to include <algorithm>.
#include "compiler/graph/axes.h"
#include "compiler/graph/ops.h"
#include "compiler/graph/window.h"
