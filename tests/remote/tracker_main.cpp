// The tracker without the rest of `wherry`, so that these tests need no compiler.
// usage: test_tracker --listen HOST:PORT [--token-file FILE]
#include "remote/tracker.h"

int main(int argc, char** argv) { wherry::runTracker(argv[2], argc > 4 ? argv[4] : ""); }
