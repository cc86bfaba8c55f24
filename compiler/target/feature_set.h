// What a CPU can do, from LLVM's tables, with each feature's implications followed.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace llvm {
class MCSubtargetInfo;
class Target;
} // namespace llvm

namespace wherry {

/// LLVM's back end for `triple`, ready for use. Throws if it has none.
const llvm::Target& findBackend(const std::string& triple);

class FeatureSet {
public:
  using Filter = std::function<bool(const FeatureSet&)>;

  /// The features of `cpu`, or with none those that `triple` implies. Throws, with the CPUs that
  /// pass `suits`, if it is unknown or does not pass.
  static FeatureSet ofCpu(const std::string& triple, const std::string& cpu,
                          const Filter& suits = {});

  /// Applies "+name" and "-name" in order. Throws if LLVM knows no such feature.
  void apply(const std::vector<std::string>& changes);
  bool has(std::string_view name) const;
  /// Those of `names` that it has.
  std::vector<std::string> among(std::span<const std::string_view> names) const;

private:
  FeatureSet(const std::string& triple, const std::string& cpu);

  std::shared_ptr<llvm::MCSubtargetInfo> info_;
};

/// "+a,+b"
std::string enabling(const std::vector<std::string>& names);

} // namespace wherry
