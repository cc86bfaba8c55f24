#include "session/chat/token_rates.h"

#include "base/json.h"
#include "session/device_model.h"

#include <wherry/chat.h>

#include <algorithm>
#include <random>

namespace wherry::session {
namespace {

/// The first round also grows the cache and the arena, and the median leaves that out.
constexpr int kLeastTokenRounds = 3;

/// In seconds.
double timeFeeding(DeviceModel& model, std::span<const int32_t> tokens, size_t chunk) {
  auto start = std::chrono::steady_clock::now();
  for (size_t at = 0; at < tokens.size(); at += chunk)
    model.feed(tokens.subspan(at, std::min(chunk, tokens.size() - at)), /*wantsLogits=*/false);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::optional<double> medianRate(int tokens, std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return tokens ? std::optional(tokens / seconds[(seconds.size() - 1) / 2]) : std::nullopt;
}

} // namespace

TokenRates benchTokens(const BenchRequest& request) {
  Given given = request.given;
  if (!request.inputs.empty())
    given.emplace("--input", "an input");
  refuse(given, {"--input", "--profile", "--report", "--trace"},
         "--prefill and --decode time many calls on made-up tokens",
         "leave it out, or time one call with --method");
  refusePictureOptions(request.given, "there is no picture", "leave it out");
  TokenRates rates = {.threads = request.run.threads,
                      .prefillTokens = request.prefill.value_or(128),
                      .decodeTokens = request.decode.value_or(32)};
  int64_t count = int64_t{rates.prefillTokens} + rates.decodeTokens;
  if (!count)
    throw UsageError("--prefill and --decode are both 0", "give at least one token to time");
  DeviceModel model = loadLanguageModel(request, /*needsTokenizer=*/false);
  if (count > model.context())
    throw Error(ErrorKind::Input,
                format("{} tokens do not fit the model's context of {}", count, model.context()),
                "lower --prefill or --decode");
  rates.target = model.job().info.target;
  rates.emulated = model.job().device.info().emulated;

  std::vector<int32_t> tokens(count);
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): every run has the same ones.
  std::ranges::generate(tokens, [&] { return random() % model.vocabulary(); });
  std::vector<double> prefill, decode;
  Step step("timing");
  double spent = 0;
  while (rates.emulated ? !rates.rounds
                        : rates.rounds < kLeastTokenRounds || spent < request.seconds) {
    if (rates.rounds++)
      model.rewind(0);
    prefill.push_back(timeFeeding(model, std::span(tokens).first(rates.prefillTokens),
                                  request.chunk.value_or(WHERRY_DEFAULT_CHUNK)));
    decode.push_back(timeFeeding(model, std::span(tokens).last(rates.decodeTokens), 1));
    spent += prefill.back() + decode.back();
  }
  rates.prefill = medianRate(rates.prefillTokens, prefill);
  rates.decode = medianRate(rates.decodeTokens, decode);
  return rates;
}

std::string toJson(const TokenRates& rates) {
  return toText({{"prefill_tokens_per_s", rates.prefill},
                 {"decode_tokens_per_s", rates.decode},
                 {"prefill_tokens", rates.prefillTokens},
                 {"decode_tokens", rates.decodeTokens},
                 {"runs", rates.rounds},
                 {"threads", rates.threads ? Json(rates.threads) : Json()},
                 {"target", rates.target},
                 {"emulated", rates.emulated}});
}

} // namespace wherry::session
