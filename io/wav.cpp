// libsndfile decodes the samples, and SpeexDSP resamples them. Where the samples end is settled
// here: libsndfile reads a file that is cut short as if it were whole, and one whose header was
// never finished as if it were empty. It is shown only the format and the samples, so that damaged
// metadata, which nothing here needs, costs no recording.
#include "io/wav.h"

#include "base/error.h"

#include <sndfile.h>
#include <speex/speex_resampler.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>

namespace wherry {
namespace {

constexpr size_t kChunkHeader = 8, kRiffHeader = 12, kMostFormatBytes = 1024;
constexpr uint64_t kMostSampleBytes = UINT32_MAX - 2 * kMostFormatBytes;
constexpr int kLowestSampleRate = 4'000, kHighestSampleRate = 768'000;
constexpr uint64_t kMp3 = 0x55;
constexpr int64_t kMostHours = 12, kBlockFrames = 4096;
/// 48 dB past full scale. Louder floats are integers that nobody has scaled.
constexpr float kLoudest = 256;
/// Of the first channel's loudness, what the sum of all must keep.
constexpr double kLeastMix = 0.3;

constexpr const char* kConvert = "convert it, as in `ffmpeg -i FILE sound.wav`";
constexpr const char* kCopyAgain =
    "copy or record it again; `ffmpeg -i FILE sound.wav` saves what is left of it";

/// The contents of the two chunks that matter.
struct Chunks {
  bool bigEndian = false;
  std::string_view format, samples;

  uint64_t number(std::string_view bytes) const {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(bytes[bigEndian ? i : bytes.size() - 1 - i]);
    return value;
  }

  std::string header(std::string name, uint64_t size) const {
    for (int i = 0; i < 4; ++i)
      name += static_cast<char>(size >> 8 * (bigEndian ? 3 - i : i));
    return name;
  }

  bool startsWithChunk(std::string_view rest) const {
    return rest.size() >= kChunkHeader && number(rest.substr(4, 4)) <= rest.size() - kChunkHeader &&
           std::ranges::all_of(rest.substr(0, 4), [](char c) { return c >= ' ' && c <= '~'; });
  }
};

/// A program that writes to a pipe cannot go back to give the length, and claims 2 or 4 GiB.
bool isPlaceholder(uint64_t size) {
  return (size >= 0x7fff'0000 && size <= 0x8000'0000) || (size >= 0xffff'0000 && size >> 32 == 0);
}

/// `rest` is all that follows the header of the data chunk, which claims `size` bytes.
std::string_view samplesIn(std::string_view rest, uint64_t size, const Chunks& chunks) {
  if (size > rest.size() && !isPlaceholder(size))
    throw Error(format("it is cut short: its header promises {} bytes of sound, and {} follow",
                       size, rest.size()),
                kCopyAgain);
  if (size >= rest.size())
    return rest;
  // A recorder that was stopped has left the length that it wrote last, which is often 0.
  std::string_view after = rest.substr(size);
  bool ends = chunks.startsWithChunk(after) || after.starts_with("LIST") ||
              after.starts_with("ID3") || after.starts_with("TAG") ||
              (size % 2 && (after.size() == 1 || chunks.startsWithChunk(after.substr(1))));
  return ends ? rest.substr(0, size) : rest;
}

Chunks findChunks(std::string_view file) {
  if (file.empty())
    throw Error("it is empty", "copy or record it again");
  std::string_view magic = file.substr(0, 4);
  if ((magic != "RIFF" && magic != "RIFX" && magic != "RF64" && magic != "BW64") ||
      (file.size() >= kRiffHeader && file.substr(8, 4) != "WAVE"))
    throw Error("it is not a WAV file", kConvert);
  Chunks chunks{.bigEndian = magic == "RIFX"};
  uint64_t longSize = 0;
  for (uint64_t at = kRiffHeader; at + kChunkHeader <= file.size();) {
    std::string_view name = file.substr(at, 4), rest = file.substr(at + kChunkHeader);
    uint64_t size = chunks.number(file.substr(at + 4, 4));
    if (name == "data") {
      if (chunks.format.empty())
        throw Error("it is damaged: nothing before its sound gives the format", kCopyAgain);
      chunks.samples = samplesIn(rest, size == UINT32_MAX && longSize ? longSize : size, chunks);
      return chunks;
    }
    if (name == "fmt ")
      chunks.format = rest.substr(0, std::min<uint64_t>(size, kMostFormatBytes) & ~1);
    if (name == "ds64" && rest.size() >= 16)
      longSize = chunks.number(rest.substr(8, 8));
    at += kChunkHeader + size + size % 2;
  }
  throw Error("it is cut short or damaged: it ends before its sound begins", kCopyAgain);
}

/// A plain WAV file of those chunks, which libsndfile reads without the samples being copied.
class PlainFile {
public:
  explicit PlainFile(const Chunks& chunks) : samples_(chunks.samples) {
    head_ = "WAVE" + chunks.header("fmt ", chunks.format.size()) + std::string(chunks.format) +
            chunks.header("data", samples_.size());
    head_ = chunks.header(chunks.bigEndian ? "RIFX" : "RIFF", size()) + head_;
  }

  SNDFILE* open(SF_INFO& info) {
    SF_VIRTUAL_IO calls{
        .get_filelen = [](void* file) { return self(file).size(); },
        .seek = [](sf_count_t by, int from, void* file) { return self(file).seek(by, from); },
        .read = [](void* to, sf_count_t count, void* file) { return self(file).read(to, count); },
        .tell = [](void* file) { return self(file).at_; }};
    return sf_open_virtual(&calls, SFM_READ, &info, this);
  }

private:
  static PlainFile& self(void* file) { return *static_cast<PlainFile*>(file); }
  sf_count_t size() const { return std::ssize(head_) + std::ssize(samples_); }

  sf_count_t seek(sf_count_t by, int from) {
    sf_count_t origin = from == SEEK_SET ? 0 : from == SEEK_CUR ? at_ : size();
    return at_ = std::clamp<sf_count_t>(origin + by, 0, size());
  }

  sf_count_t read(void* to, sf_count_t count) {
    char* bytes = static_cast<char*>(to);
    size_t done = at_ < std::ssize(head_) ? head_.copy(bytes, count, at_) : 0;
    if (at_ + done >= head_.size())
      done += samples_.copy(bytes + done, count - done, at_ + done - head_.size());
    at_ += static_cast<sf_count_t>(done);
    return static_cast<sf_count_t>(done);
  }

  std::string head_;
  std::string_view samples_;
  sf_count_t at_ = 0;
};

class Resampler {
public:
  Resampler(int from, int to) : from_(from), to_(to), state_(nullptr, speex_resampler_destroy) {
    if (from == to)
      return;
    state_.reset(speex_resampler_init(1, from, to, SPEEX_RESAMPLER_QUALITY_MAX, nullptr));
    if (!state_)
      throw std::bad_alloc();
    speex_resampler_skip_zeros(state_.get());
  }

  size_t lengthOf(int64_t inputs) const { return (inputs * to_ + from_ - 1) / from_; }

  void add(const std::vector<float>& block, std::vector<float>& sound) {
    inputs_ += std::ssize(block);
    if (state_)
      filter(block, sound);
    else
      sound.insert(sound.end(), block.begin(), block.end());
  }

  /// Silence pushes the last samples out of the filter.
  void finish(std::vector<float>& sound) {
    if (state_)
      filter(std::vector<float>(speex_resampler_get_input_latency(state_.get())), sound);
    sound.resize(lengthOf(inputs_));
  }

private:
  void filter(const std::vector<float>& block, std::vector<float>& sound) {
    spx_uint32_t given = block.size(), made = lengthOf(given) + 1;
    size_t start = sound.size();
    sound.resize(start + made);
    speex_resampler_process_float(state_.get(), 0, block.data(), &given, &sound[start], &made);
    sound.resize(start + made);
  }

  int64_t from_, to_, inputs_ = 0;
  std::unique_ptr<SpeexResamplerState, void (*)(SpeexResamplerState*)> state_;
};

void requireWithinLimits(const SF_INFO& info) {
  if (info.samplerate < kLowestSampleRate || info.samplerate > kHighestSampleRate)
    throw Error(format("it claims {} samples a second, and the range is {} to {}", info.samplerate,
                       kLowestSampleRate, kHighestSampleRate),
                "if that is right, resample it, as in `ffmpeg -i FILE -ar 16000 sound.wav`");
  if (info.frames > kMostHours * 3600 * info.samplerate)
    throw Error(format("it lasts longer than the limit of {} hours", kMostHours), "split it");
}

/// Nothing if the channels cancel, as when one was wired the wrong way round.
std::optional<std::vector<float>> mixOf(const Chunks& chunks, int rate, bool onlyFirst) {
  PlainFile plain(chunks);
  SF_INFO info{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> decoder(plain.open(info), sf_close);
  if (!decoder)
    throw Error(format("its format is damaged or unknown ({})", sf_strerror(nullptr)), kConvert);
  requireWithinLimits(info);

  Resampler resampler(info.samplerate, rate);
  std::vector<float> sound, frames(kBlockFrames * info.channels), block;
  sound.reserve(resampler.lengthOf(info.frames + kBlockFrames));
  int channels = onlyFirst ? 1 : info.channels;
  double ofMix = 0, ofFirst = 0;
  for (sf_count_t count;
       (count = sf_readf_float(decoder.get(), frames.data(), kBlockFrames)) > 0;) {
    block.clear();
    for (auto frame = frames.begin(); std::ssize(block) < count; frame += info.channels) {
      block.push_back(std::accumulate(frame, frame + channels, 0.0f) /
                      static_cast<float>(channels));
      ofMix += std::abs(block.back());
      ofFirst += std::abs(*frame);
    }
    if (!std::ranges::all_of(block, [](float sample) { return std::abs(sample) <= kLoudest; }))
      throw Error("a sample is NaN, infinite or far past full scale",
                  "scale floats to lie from -1 to 1, or record it again");
    resampler.add(block, sound);
  }
  resampler.finish(sound);
  if (ofMix * channels < kLeastMix * ofFirst)
    return std::nullopt;
  return sound;
}

} // namespace

std::vector<float> decodeWav(std::string_view file, int rate) {
  Chunks chunks = findChunks(file);
  if (chunks.samples.size() > kMostSampleBytes)
    throw Error("it has more sound than the limit of 4 GiB",
                "split it, or shrink it with `ffmpeg -i FILE -ac 1 -ar 16000 sound.wav`");
  // Its decoder would believe the length that the stream claims, and complain on standard error.
  if (chunks.number(chunks.format.substr(0, 2)) == kMp3)
    throw Error("it holds MP3", kConvert);
  std::optional<std::vector<float>> sound = mixOf(chunks, rate, /*onlyFirst=*/false);
  return sound ? std::move(*sound)
               : mixOf(chunks, rate, /*onlyFirst=*/true).value_or(std::vector<float>());
}

} // namespace wherry
