// Debian's static LLVM names Polly, whose archives are in a package of their own. Only link-time
// optimisation calls it, and lld is never given bitcode, so a plugin that adds no pass will do.
#include <llvm/Plugins/PassPlugin.h>

llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder&) {}};
}
