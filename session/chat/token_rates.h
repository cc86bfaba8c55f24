// `bench --prefill N --decode M`: how fast a language model reads a prompt, and writes after it.
#pragma once

#include "session/bench.h"

namespace wherry::session {

struct TokenRates {
  std::string target;
  bool emulated = false;
  int threads = 0; ///< 0 if the device chose.
  int prefillTokens = 0, decodeTokens = 0, rounds = 0;
  /// In tokens a second, by the median round. Nothing where there were no tokens.
  std::optional<double> prefill, decode;
};

inline bool timesTokens(const BenchRequest& request) { return request.prefill || request.decode; }

TokenRates benchTokens(const BenchRequest& request);
std::string toJson(const TokenRates& rates);

} // namespace wherry::session
