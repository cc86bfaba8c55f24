// `check`: whether a compiled model gives what the reference evaluator does, or what a file holds.
#pragma once

#include "session/check/findings.h"

namespace wherry::session {

struct CheckRequest : JobRequest {
  Path expect;
  /// Outputs that were dumped somewhere else, each as [NAME=]FILE. Nothing is then compiled or run.
  std::vector<std::string> actual;
  Tolerance tolerance;
  Path report;
};

/// Of one output, over the samples of a folder.
struct Tally {
  std::string name;
  int compared = 0, agreeing = 0;
  /// Of those that are one row of scores, and of those whose highest is in the same place.
  int ranked = 0, sameTop = 0;
  Comparison worst;
  Path worstSample;
};

struct DataSet {
  size_t samples = 0;
  std::vector<std::string> differing;
  std::vector<Tally> outputs;
};

struct CheckResult {
  Findings findings;
  /// In place of those, where an input is a folder.
  std::optional<DataSet> dataSet;
  /// The first difference, of the kind Mismatch, for the caller to throw once it has shown the
  /// rest.
  std::optional<Error> mismatch;
};

Options optionsOf(CheckRequest& request);
CheckResult check(const CheckRequest& request);
std::string toJson(const CheckResult& result);

/// The forms of `check` that compare only outputs.
CheckResult checkDump(const CheckRequest& request);
CheckResult checkDataSet(const CheckRequest& request, const Path& folder);

} // namespace wherry::session
