// What every call that may compile is given. Each call in session/ takes a request and gives a
// result, prints nothing, and speaks of its progress through driver/progress.h. `optionsOf` a
// request are the flags of its command, and the keywords of its Python function.
#pragma once

#include "base/options/table.h"
#include "driver/compiler.h"
#include "io/picture.h"

namespace wherry::session {

struct ModelRequest {
  Path file; ///< A model, or for some calls a compiled module.
  CompileOptions options;
  std::vector<std::string> targets;
  std::vector<std::string> frozen; ///< Each is NAME=FILE.
  std::vector<std::string> tuning; ///< Files of records.
  Given given;

  /// The first, or `fallback`.
  std::string target(const std::string& fallback = "") const {
    return targets.empty() ? fallback : targets[0];
  }
  std::span<const std::string> variants() const {
    return std::span(targets).subspan(targets.empty() ? 0 : 1);
  }
};

Options optionsOf(ModelRequest& request);

/// The request's options, with the values that are to be frozen. Of a compiled file, it refuses all
/// the compiler's options but those that a module may `still` take.
CompileOptions resolveOptions(const ModelRequest& request,
                              const std::vector<std::string>& still = {"--shape", "--dim",
                                                                       "--target", "--method"});

/// Adds what depends on the first target, and the other targets.
void addTargets(const ModelRequest& request, CompileOptions& options, const TargetInfo& first,
                int threads = 0);

/// As readInputs, whose failures are then of the kind Input.
std::vector<Tensor> readTensors(const std::vector<std::string>& files,
                                const std::vector<TensorInfo>& inputs,
                                const PictureOptions& pictures);
std::map<std::string, Tensor> byName(const std::vector<TensorInfo>& inputs,
                                     const std::vector<Tensor>& values);

/// Tells of the options that the code could not follow.
void remarkOn(const CompileOptions& options, const ModuleInfo& info);

/// Compiles, and adds to `options` those of `values` that the compiler turns out to need.
driver::Compiled compileFreezing(const Path& model, const TargetInfo& target,
                                 CompileOptions& options, Form form,
                                 const std::map<std::string, Tensor>& values);

/// A compiled module's inputs, with the sizes that it leaves open fixed by --shape and --dim.
std::vector<TensorInfo> narrowInputs(std::vector<TensorInfo> inputs, const CompileOptions& options);

/// The one name that --method gives to whatever does not compile a module, or else nothing.
std::string pickedMethod(const CompileOptions& options);

void requireModel(const Path& file);

/// Finds out before any work is done that `output` cannot be written, or is one of `sources`.
void requireWritable(const Path& output, const std::vector<Path>& sources);

/// Likewise, unless `output` is empty, and that it has the extension of what `flag` writes.
void requireDestination(const Path& output, std::string_view flag, std::string_view extension,
                        const Path& source);

} // namespace wherry::session
