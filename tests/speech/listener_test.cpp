// The model here says one token for each burst of sound, and that token is the burst's length. So a
// burst that is cut, lost or heard twice shows in the tokens.
#include "session/speech/listener.h"

#include <gmock/gmock.h>

#include <random>

namespace wherry::session {
namespace {

using testing::ElementsAre, testing::IsEmpty;
using Tokens = std::vector<int32_t>;

constexpr int kRate = 4000, kTick = kRate / 100, kWindow = 30 * kRate;
enum Token { Stop = 100, Start, English, French, NoSpeech, Unused, Vocabulary };

struct Recording { // NOLINT(bugprone-random-generator-seed): the same noise every time.
  /// Lengths are in hundredths of a second.
  void add(int ticks, float loudness) {
    std::uniform_real_distribution<float> hiss(-0.02f, 0.02f);
    for (int at = 0; at < ticks * kTick; ++at)
      sound.push_back(offset + hiss(random) + (at % 2 ? loudness : -loudness));
  }

  /// Some words have a gap inside, as before a "t".
  void speak(double seconds, int shortestPause) {
    while (sound.size() < seconds * kRate) {
      int first = 10 + int(random() % 30), inner = int(random() % 4),
          second = 5 + int(random() % 20);
      add(first, 0.3f);
      add(inner, 0);
      add(second, 0.3f);
      add(shortestPause + int(random() % 4), 0);
      words.push_back(first + inner + second);
    }
  }

  std::mt19937 random;
  float offset = 0;
  std::vector<float> sound;
  Tokens words;
};

Tokens burstsIn(std::span<const float> sound) {
  Tokens lengths;
  ptrdiff_t first = -1, last = -1;
  for (ptrdiff_t at = 1; at <= std::ssize(sound); ++at) {
    if (at < std::ssize(sound) && std::abs(sound[at] - sound[at - 1]) > 0.4) {
      first = first < 0 ? at : first;
      last = at;
    } else if (first >= 0 && (at - last > 5 * kTick || at == std::ssize(sound))) {
      lengths.push_back(int32_t(last - first + kTick / 2) / kTick);
      first = -1;
    }
  }
  return lengths;
}

class ListenerTest : public testing::Test {
protected:
  Heard listenTo(const Recording& recording) {
    return listen({kWindow, std::bind_front(&ListenerTest::encode, this),
                   std::bind_front(&ListenerTest::decode, this)},
                  rules, recording.sound);
  }

  static Tokens tokensOf(const Heard& heard) {
    Tokens all;
    for (const Passage& passage : heard.passages)
      all.insert(all.end(), passage.tokens.begin(), passage.tokens.end());
    return all;
  }

  SpeechRules rules{.sampleRate = kRate,
                    .prompt = {Start, SpeechRules::kNone},
                    .stops = {Stop},
                    .languages = {{"en", English}, {"fr", French}},
                    .noSpeech = NoSpeech,
                    .mostTokens = 200};
  /// The logit of what it would say, beside others of 0.
  float confidence = 20;
  std::vector<size_t> windows;

private:
  void encode(std::span<const float> sound) {
    EXPECT_LE(sound.size(), kWindow);
    windows.push_back(sound.size());
    due_ = burstsIn(sound);
    position_ = 0;
  }

  /// Where nobody speaks it says so, but also leans to English and invents a word.
  std::vector<float> decode(int32_t) {
    EXPECT_LE(position_, rules.mostTokens);
    std::vector<float> logits(Vocabulary);
    Tokens said = due_.empty() ? Tokens{Unused} : due_;
    if (position_ == 0) {
      logits[due_.empty() ? English : French] = 10;
      logits[NoSpeech] = due_.empty() ? 20 : 0;
    } else {
      logits[position_ <= said.size() ? said[position_ - 1] : Stop] = confidence;
    }
    ++position_;
    return logits;
  }

  Tokens due_;
  size_t position_ = 0;
};

TEST_F(ListenerTest, NoWordIsCutLostOrRepeatedAtASeam) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Recording recording{std::mt19937(seed), seed % 2 ? 0.5f : 0};
    recording.speak(30.2 + 7.3 * seed, seed % 3 ? 8 : 40);
    windows.clear();
    EXPECT_EQ(tokensOf(listenTo(recording)), recording.words) << seed;
    EXPECT_GE(std::ranges::min(windows), 5 * kRate) << seed;
    EXPECT_LE(windows.size(), recording.sound.size() / (20 * kRate) + 2) << seed;
  }
}

TEST_F(ListenerTest, AWindowWithMoreWordsThanTheDecoderHoldsIsSplit) {
  Recording recording;
  recording.speak(29, 8);
  rules.mostTokens = std::ssize(recording.words) / 2;
  EXPECT_EQ(tokensOf(listenTo(recording)), recording.words);

  rules.mostTokens = 3;
  Heard heard = listenTo(recording);
  EXPECT_EQ(tokensOf(heard), Tokens(recording.words.begin(), recording.words.begin() + 3));
  EXPECT_TRUE(heard.passages.at(0).cutShort);
}

TEST_F(ListenerTest, AWindowWithNoSpeechIsDroppedIfItIsSteadyOrTheModelIsUnsure) {
  Recording noise, speech;
  noise.add(300, 0);
  EXPECT_THAT(tokensOf(listenTo(noise)), IsEmpty());
  noise.add(100, 0.1f);
  speech.speak(3, 8);
  EXPECT_THAT(tokensOf(listenTo(noise)), ElementsAre(Unused));
  confidence = 2;
  EXPECT_THAT(tokensOf(listenTo(noise)), IsEmpty());
  EXPECT_EQ(tokensOf(listenTo(speech)), speech.words);
}

TEST_F(ListenerTest, TheLanguageIsThatOfTheFirstSpeech) {
  Recording recording;
  recording.add(4000, 0);
  recording.speak(45, 8);
  confidence = 2;
  EXPECT_THAT(listenTo(recording).prompt, ElementsAre(Start, French));
}

TEST_F(ListenerTest, WordsThatAreInventedOverMusicDoNotChooseTheLanguage) {
  Recording recording;
  for (int beat = 0; beat < 40; ++beat) {
    recording.add(50, 0);
    recording.add(50, 0.1f);
  }
  recording.speak(45, 8);
  Heard heard = listenTo(recording);
  EXPECT_EQ(tokensOf(heard).at(0), Unused);
  EXPECT_THAT(heard.prompt, ElementsAre(Start, French));
}

} // namespace
} // namespace wherry::session
