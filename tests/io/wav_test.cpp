#include "base/error.h"
#include "io/wav.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numbers>

namespace wherry {
namespace {

using namespace std::string_literals;
using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

constexpr int kRate = 16'000, kPcm = 1, kAdpcm = 0x11, kFloat = 3, kALaw = 6, kMuLaw = 7;

std::string bytesOf(uint64_t value, int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i)
    bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

std::string chunk(const std::string& name, const std::string& body) {
  return name + bytesOf(body.size(), 4) + body + std::string(body.size() % 2, 0);
}

std::string riff(const std::string& chunks) { return chunk("RIFF", "WAVE" + chunks); }

struct Format {
  int rate = kRate, bits = 16, channels = 1, code = kPcm;
  bool extensible = false;

  std::string header() const {
    uint64_t frame = channels * bits / 8;
    std::string body = bytesOf(extensible ? 0xfffe : code, 2) + bytesOf(channels, 2) +
                       bytesOf(rate, 4) + bytesOf(rate * frame, 4) + bytesOf(frame, 2) +
                       bytesOf(bits, 2);
    if (extensible)
      body += bytesOf(22, 2) + bytesOf(bits, 2) + bytesOf(0, 4) + bytesOf(code, 4) +
              "\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71"s;
    return chunk("fmt ", body);
  }

  std::string sample(double value) const {
    if (code == kFloat)
      return bits == 32 ? bytesOf(std::bit_cast<uint32_t>(static_cast<float>(value)), 4)
                        : bytesOf(std::bit_cast<uint64_t>(value), 8);
    return bytesOf(std::llround(std::ldexp(value, bits - 1)) + (bits == 8 ? 128 : 0), bits / 8);
  }

  std::string file(const std::string& samples) const {
    return riff(header() + chunk("data", samples));
  }
};

double tone(double hertz, double seconds) {
  return 0.4 * std::sin(2 * std::numbers::pi * hertz * seconds);
}

/// A third of a second. The channels differ, and their mean is the tone.
std::string toneFile(const Format& format, double hertz) {
  std::string samples;
  for (int at = 0; at < format.rate / 3; ++at)
    for (int channel = 0; channel < format.channels; ++channel)
      samples += format.sample(tone(hertz, double(at) / format.rate) +
                               0.05 * (2 * channel + 1 - format.channels));
  return format.file(samples);
}

/// Away from the ends, where a resampler sees the tone start and stop.
double distance(const std::vector<float>& sound, double hertz) {
  double most = 0;
  for (size_t at = 600; at + 600 < sound.size(); ++at)
    most = std::max(most, std::abs(sound[at] - tone(hertz, double(at) / kRate)));
  return most;
}

std::string refusal(const std::string& file) {
  try {
    return format("accepted with {} samples", decodeWav(file, kRate).size());
  } catch (const Error& error) {
    return error.hint().empty() ? "no hint" : error.what();
  }
}

const std::string kSamples = Format().sample(0.5) + Format().sample(-0.25) + Format().sample(0);
const auto kAreThose = ElementsAre(0.5, -0.25, 0);

TEST(Wav, EveryDepthAndNumberOfChannels) {
  for (auto [bits, code] :
       {std::pair{8, kPcm}, {16, kPcm}, {24, kPcm}, {32, kPcm}, {32, kFloat}, {64, kFloat}})
    for (int channels : {1, 2, 6})
      for (bool extensible : {false, true}) {
        auto sound = decodeWav(toneFile({kRate, bits, channels, code, extensible}, 440), kRate);
        EXPECT_EQ(sound.size(), kRate / 3);
        EXPECT_LE(distance(sound, 440), std::ldexp(1, -std::min(bits, 22)))
            << bits << " bits, " << channels << " channels";
      }
}

TEST(Wav, ChannelsThatCancelAreNotMixed) {
  Format stereo{.channels = 2};
  std::string samples;
  for (double value : {0.5, -0.25, 0.0})
    samples += stereo.sample(value) + stereo.sample(-value);
  EXPECT_THAT(decodeWav(stereo.file(samples), kRate), kAreThose);
}

TEST(Wav, TelephoneEncodingsHaveTheValuesOfG711) {
  EXPECT_THAT(decodeWav(Format{kRate, 8, 1, kMuLaw}.file("\xff\x80\0"s), kRate),
              ElementsAre(0, 32124.0 / 32768, -32124.0 / 32768));
  EXPECT_THAT(decodeWav(Format{kRate, 8, 1, kALaw}.file("\xd5\xaa"), kRate),
              ElementsAre(8.0 / 32768, 32256.0 / 32768));
}

TEST(Wav, ResamplingKeepsPitchPhaseAndLength) {
  for (int rate : {4000, 8000, 11025, 22050, 32000, 44100, 44101, 48000, 96000, 192000}) {
    double hertz = 0.43 * std::min(rate, kRate);
    auto sound = decodeWav(toneFile({rate}, hertz), kRate);
    EXPECT_EQ(sound.size(), std::ceil(std::floor(rate / 3.0) * kRate / rate)) << rate;
    EXPECT_LT(distance(sound, hertz), 2e-4) << rate;
    EXPECT_GT(std::abs(sound.end()[-2]) + std::abs(sound.end()[-3]), 0.01) << rate;
  }
}

TEST(Wav, WhatIsTooHighForTheNewRateDoesNotFoldBack) {
  for (int rate : {22050, 44100, 48000})
    EXPECT_LT(distance(decodeWav(toneFile({rate}, 8500), kRate), 0), 2e-4) << rate;
}

TEST(Wav, OtherChunksAreNeitherReadNorHeard) {
  std::string others = chunk("JUNK", "odd") + chunk("PEAK", "damaged") + chunk("LIST", "INFO");
  std::string sound = Format().header() + others + chunk("data", kSamples);
  EXPECT_THAT(decodeWav(riff(others + sound + others), kRate), kAreThose);
  EXPECT_THAT(decodeWav(riff(sound) + "TAG" + std::string(125, 'x'), kRate), kAreThose);
  EXPECT_THAT(decodeWav(riff(sound) + chunk("LIST", "INFO, cut short").substr(0, 14), kRate),
              kAreThose);
  Format bytes{.bits = 8};
  EXPECT_THAT(decodeWav(bytes.file("\xc0"), kRate), ElementsAre(0.5));
  EXPECT_THAT(decodeWav(bytes.file("\xc0") + others, kRate), ElementsAre(0.5));
}

TEST(Wav, AStreamOrAnUnfinishedRecordingIsReadToItsEnd) {
  for (uint32_t size : {0u, 2u, 0x7fff0000u, 0x7ffff000u, 0x7fffffffu, 0x80000000u, 0xffffffffu})
    EXPECT_THAT(decodeWav("RIFF" + bytesOf(size, 4) + "WAVE" + Format().header() + "data" +
                              bytesOf(size, 4) + kSamples,
                          kRate),
                kAreThose)
        << size;
}

TEST(Wav, Rf64AndBigEndianFiles) {
  std::string sizes = chunk("ds64", bytesOf(0, 8) + bytesOf(kSamples.size(), 8) + bytesOf(3, 8));
  EXPECT_THAT(decodeWav("RF64\xff\xff\xff\xffWAVE" + sizes + Format().header() + "data" +
                            bytesOf(-1, 4) + kSamples + chunk("LIST", "INFO"),
                        kRate),
              kAreThose);
  EXPECT_THAT(decodeWav("RIFX\0\0\0\x2aWAVEfmt \0\0\0\x10\0\1\0\1\0\0\x3e\x80\0\0\x7d\0\0\2\0\x10"
                        "data\0\0\0\6\x40\0\xe0\0\0\0"s,
                        kRate),
              kAreThose);
}

TEST(Wav, ARecordingMayBeEmpty) {
  for (int rate : {kRate, 44100}) {
    EXPECT_THAT(decodeWav(Format{rate}.file(""), kRate), IsEmpty());
    EXPECT_THAT(decodeWav(Format{rate}.file("") + chunk("LIST", "INFO"), kRate), IsEmpty());
  }
}

TEST(Wav, AFileThatIsCutAnywhereIsRefused) {
  std::string file = Format().file(kSamples);
  for (size_t size = 4; size < file.size(); ++size)
    EXPECT_THAT(refusal(file.substr(0, size)), HasSubstr("cut short")) << size;
  EXPECT_THAT(refusal(""), HasSubstr("empty"));
}

TEST(Wav, DamageIsNamed) {
  EXPECT_THAT(refusal("ID3\4 and an MP3"), HasSubstr("not a WAV"));
  EXPECT_THAT(refusal(chunk("RIFF", "WEBPVP8 ")), HasSubstr("not a WAV"));
  EXPECT_THAT(refusal(riff(chunk("data", kSamples))), HasSubstr("gives the format"));
  for (Format wrong : {Format{.rate = 0},
                       {.bits = 0},
                       {.channels = 0},
                       {.channels = 60000},
                       {.code = kAdpcm},
                       {.code = 0x1234}})
    EXPECT_THAT(refusal(wrong.file(kSamples)), HasSubstr("damaged or unknown"));
  EXPECT_THAT(refusal(Format{.code = 0x55}.file(kSamples)), HasSubstr("MP3"));
  for (int rate : {1, 2'000'000'000})
    EXPECT_THAT(refusal(Format{rate}.file(kSamples)), HasSubstr("samples a second"));
  Format floats{.bits = 32, .code = kFloat};
  for (double value : {double(NAN), double(-INFINITY), 1e30, 3000.0})
    EXPECT_THAT(refusal(floats.file(floats.sample(value))), HasSubstr("a sample is NaN"));
}

} // namespace
} // namespace wherry
