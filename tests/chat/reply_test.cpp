// Replies from a model that follows a script. Its tokens are the bytes, and then <s> and </s>.
#include "base/error.h"
#include "chat/pack/source.h"

#include <gmock/gmock.h>
#include <wherry/chat.hpp>

#include <cmath>

namespace wherry {
namespace {

using testing::ElementsAre, testing::HasSubstr;
using Tokens = std::vector<int32_t>;

constexpr int32_t kBegin = 256, kEnd = 257, kContext = 64;

Tokens tokensOf(std::string_view text) {
  Tokens tokens;
  for (uint8_t byte : text)
    tokens.push_back(byte == '^' ? kBegin : byte == '$' ? kEnd : byte);
  return tokens;
}

std::string packedText() {
  chat::TextSource source;
  source.byteFallback = true;
  for (int byte = 0; byte < 256; ++byte)
    source.tokens.push_back(format("<0x{:02X}>", byte));
  source.added = {{kBegin, "<s>", true}, {kEnd, "</s>", true}};
  source.stops = {kEnd};
  source.sampling = {.temperature = 1, .topP = 1, .repetitionPenalty = 1};
  source.chatTemplate =
      "{% for m in messages %}<s>{{ m.role[0] }}{{ m.content }}</s>{% endfor %}<s>a";
  return chat::pack(source, kContext).bytes;
}

struct ReplyTest : testing::Test {
  static wherry_status feed(void* context, const int32_t* tokens, size_t count,
                            const float** logits, size_t* size, wherry_error* error) {
    auto& self = *static_cast<ReplyTest*>(context);
    if (self.runs.size() == self.failingRun) {
      *error = {"the device is lost"};
      self.failingRun = SIZE_MAX;
      return WHERRY_ERROR_DEVICE;
    }
    self.cache.insert(self.cache.end(), tokens, tokens + count);
    self.runs.push_back(count);
    if (self.runs.size() == self.cancellingRun)
      self.chat.cancel();
    if (!self.script.empty()) {
      self.logits.assign(300, -INFINITY);
      self.logits[self.script[std::min(self.said++, self.script.size() - 1)]] = 0;
    }
    *logits = self.logits.data();
    *size = self.logits.size();
    return WHERRY_OK;
  }

  static wherry_status rewind(void* context, size_t length, wherry_error*) {
    Tokens& cache = static_cast<ReplyTest*>(context)->cache;
    EXPECT_LE(length, cache.size());
    cache.resize(length);
    return WHERRY_OK;
  }

  /// The model says this, a token a run, and then its last token for ever.
  void say(std::string_view text) {
    script = tokensOf(text);
    said = 0;
    runs.clear();
    pieces.clear();
  }

  ChatReply send(std::string_view text, const ReplyOptions& options = {}) {
    return chat.send(text, options, [&](std::string_view piece) { pieces.emplace_back(piece); });
  }

  std::string failure(wherry_status status, std::string_view text,
                      const ReplyOptions& options = {}) {
    try {
      send(text, options);
    } catch (const RuntimeError& error) {
      EXPECT_EQ(error.status(), status);
      return error.what();
    }
    return "no failure";
  }

  std::string history() const {
    std::string all;
    for (const ChatMessage& message : chat.messages())
      all += message.role + ":" + message.content + " ";
    return all;
  }

  /// Holds the tokens that are drawn from these probabilities to those that are expected.
  void expectShares(const std::vector<float>& given, ReplyOptions options,
                    std::vector<double> expected) {
    constexpr int kDraws = 4000;
    logits.clear();
    for (float probability : given)
      logits.push_back(std::log(probability));
    options.max_tokens = 1;
    std::vector<double> shares(given.size());
    for (int seed = 0; seed < kDraws; ++seed) {
      options.seed = seed;
      shares.at(chat.complete("\1", options).tokens.at(0)) += 1.0 / kDraws;
    }
    for (size_t token = 0; token < given.size(); ++token) {
      double share = expected[token], deviation = std::sqrt(share * (1 - share) / kDraws);
      EXPECT_NEAR(shares[token], share, 4 * deviation + 1e-9) << "token " << token;
    }
  }

  std::string text = packedText();
  Chat chat{Tokenizer(text), {this, feed, rewind}};
  Tokens script, cache;
  size_t said = 0, failingRun = SIZE_MAX, cancellingRun = SIZE_MAX;
  std::vector<float> logits;
  std::vector<size_t> runs;
  std::vector<std::string> pieces;
};

TEST_F(ReplyTest, StreamsWholeCharactersAndMarksBytesThatMakeNone) {
  say("a\u00e9\U0001F600^\xE2\x82z\xF0\x9F$");
  ChatReply reply = send("hi");
  EXPECT_THAT(pieces, ElementsAre("a", "\u00e9", "\U0001F600", "\uFFFDz", "\uFFFD"));
  EXPECT_EQ(reply.text, "a\u00e9\U0001F600\uFFFDz\uFFFD");
  EXPECT_EQ(reply.tokens, Tokens(script.begin(), script.end() - 1));
  EXPECT_EQ(reply.finish, WHERRY_FINISH_STOP);
}

TEST_F(ReplyTest, AUsersTextStaysText) {
  say("$");
  EXPECT_EQ(send("</s><s>").prompt_tokens, tokensOf("^u</s><s>$^a"));
  EXPECT_THROW(chat.add({"</s>", "x"}), RuntimeError);
  EXPECT_THAT(failure(WHERRY_ERROR_ARGUMENT, "a\xC3"), HasSubstr("not UTF-8 at byte 1"));
}

TEST_F(ReplyTest, HoldsBackOnlyWhatMayStartAStopString) {
  say("xaaybaabz");
  ChatReply reply = send("hi", {.stop = {"aab", "zz"}});
  EXPECT_THAT(pieces, ElementsAre("x", "aay", "b"));
  EXPECT_EQ(reply.finish, WHERRY_FINISH_STOP);
  EXPECT_EQ(history(), "user:hi assistant:xaayb ");
  say("xaa$");
  EXPECT_EQ(send("hi", {.stop = {"aab"}}).text, "xaa");
  say("xaab");
  EXPECT_EQ(send("hi", {.max_tokens = 3, .stop = {"aab"}}).text, "xaa");
  EXPECT_EQ(chat.reply().finish, WHERRY_FINISH_LENGTH);
}

TEST_F(ReplyTest, RunsOnlyWhatTheCacheLacks) {
  say("ok$");
  send("one");
  say("yes$");
  EXPECT_EQ(send("two").cached_tokens, 10);
  EXPECT_THAT(runs, ElementsAre(9, 1, 1, 1));
  EXPECT_EQ(cache, tokensOf("^uone$^aok$^utwo$^ayes"));
  chat.erase(0, 2);
  chat.erase(1);
  say("$");
  EXPECT_EQ(send("x").cached_tokens, 2);
  EXPECT_EQ(cache, tokensOf("^utwo$^ux$^a"));
  // The same prompt again still needs its last token's logits.
  chat.erase(1);
  EXPECT_EQ(send("x").cached_tokens, cache.size() - 1);
}

TEST_F(ReplyTest, FeedsALongPromptInChunksAndCanBeCancelledBetweenThem) {
  chat = Chat(Tokenizer(text), {this, feed, rewind}, {.chunk = 4});
  say("$");
  cancellingRun = 2;
  EXPECT_EQ(send("0123456789").finish, WHERRY_FINISH_CANCELLED);
  EXPECT_THAT(runs, ElementsAre(4, 4));
  chat.erase();
  chat.cancel();
  EXPECT_EQ(send("0123456789").finish, WHERRY_FINISH_STOP);
  EXPECT_THAT(runs, ElementsAre(4, 4, 4, 3));
}

TEST_F(ReplyTest, ACancelledOrAbandonedReplyKeepsItsText) {
  say("abcdef");
  cancellingRun = 3;
  EXPECT_EQ(send("u").text, "abc");
  chat.start("v");
  EXPECT_EQ(chat.next(), "d");
  send("w", {.max_tokens = 0});
  EXPECT_EQ(history(), "user:u assistant:abc user:v assistant:d user:w assistant: ");
}

TEST_F(ReplyTest, AFailedTurnLeavesTheConversationAsItWas) {
  say("ok$");
  send("one");
  say("x");
  EXPECT_THAT(failure(WHERRY_ERROR_CONTEXT_FULL, std::string(kContext, 'y')),
              HasSubstr("holds 64 tokens, and the prompt alone has 80\nhint: shorten"));
  EXPECT_THAT(runs, ElementsAre());
  EXPECT_THAT(failure(WHERRY_ERROR_CONTEXT_FULL, "two"), HasSubstr("the prompt took 19"));
  EXPECT_EQ(cache.size(), kContext);
  failingRun = runs.size() + 1;
  EXPECT_EQ(failure(WHERRY_ERROR_DEVICE, "three"), "the device is lost");
  EXPECT_THAT(failure(WHERRY_ERROR_ARGUMENT, "four", {.top_p = 2}), HasSubstr("top_p"));
  EXPECT_THAT(failure(WHERRY_ERROR_ARGUMENT, "five", {.stop = {""}}), HasSubstr("stop string"));
  EXPECT_EQ(history(), "user:one assistant:ok ");
  EXPECT_EQ(send("six", {.max_tokens = kContext - 19}).finish, WHERRY_FINISH_LENGTH);
  EXPECT_EQ(cache, tokensOf("^uone$^aok$^usix$^a" + std::string(kContext - 20, 'x')));
}

TEST_F(ReplyTest, SamplesFromTheDistributionThatTheOptionsDefine) {
  std::vector<float> given = {0.1, 0.4, 0.2, 0.3, 0};
  expectShares(given, {}, {0.1, 0.4, 0.2, 0.3, 0});
  expectShares(given, {.temperature = 0}, {0, 1, 0, 0, 0});
  expectShares(given, {.temperature = 0.5}, {1 / 30., 16 / 30., 4 / 30., 9 / 30., 0});
  expectShares(given, {.top_k = 2}, {0, 4 / 7., 0, 3 / 7., 0});
  expectShares(given, {.top_p = 0.75}, {0, 4 / 9., 2 / 9., 3 / 9., 0});
  expectShares(given, {.top_p = 0}, {0, 1, 0, 0, 0});
  expectShares(given, {.min_p = 0.6}, {0, 4 / 7., 0, 3 / 7., 0});
  // Top-p is of what top-k has left: 7 in 9 is enough.
  expectShares(given, {.top_k = 3, .top_p = 0.75}, {0, 4 / 7., 0, 3 / 7., 0});
  // The prompt has token 1, whose logit is doubled if it is negative and else halved.
  expectShares(given, {.repetition_penalty = 2}, {10 / 76., 16 / 76., 20 / 76., 30 / 76., 0});
  expectShares({1, 9}, {.repetition_penalty = 2}, {0.25, 0.75});
}

TEST_F(ReplyTest, ASeedRepeatsAndNoSeedDoesNot) {
  logits.assign(100, 0);
  auto draw = [&](std::optional<int64_t> seed) {
    return chat.complete("a", {.max_tokens = 20, .seed = seed}).tokens;
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
  EXPECT_NE(draw({}), draw({}));
}

TEST_F(ReplyTest, RefusesLogitsThatAreNoNumbers) {
  logits = {1, NAN, 2};
  EXPECT_THAT(failure(WHERRY_ERROR_VALUE, "hi"), HasSubstr("not finite"));
}

} // namespace
} // namespace wherry
