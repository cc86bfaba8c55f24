// wherry/_speech.py holds the lock that keeps one thread at a time in a Transcriber.
#include "python/native/calls.h"
#include "session/transcribe.h"

namespace wherry::python {
namespace {

class Transcriber {
public:
  Transcriber(nb::handle workspace, nb::handle file, const nb::dict& keywords) {
    session::TranscriberRequest request;
    request.file = encoded(file);
    readKeywords(optionsOf(request), keywords);
    attend("Error", [&] { own_ = std::make_unique<session::Transcriber>(request); }, workspace);
  }
  Transcriber(const Transcriber&) = delete;
  Transcriber& operator=(const Transcriber&) = delete;
  ~Transcriber() {
    // Ending the link here would end it for the process that we were forked from.
    if (generation_ != forkGeneration())
      std::ignore = own_.release();
  }

  void load(nb::handle workspace) {
    attend("Error", [&] { own_->load(); }, workspace);
  }

  /// `sound` is a path, or the bytes of a WAV file.
  nb::object transcribe(nb::handle workspace, nb::handle sound, const nb::dict& keywords) {
    if (generation_ != forkGeneration())
      raise("DeviceError", "this Transcriber was made before the process forked",
            "make one in each process");
    session::SpeechOptions options;
    readKeywords(optionsOf(options), keywords);
    nb::bytes bytes;
    bool inMemory = nb::try_cast(sound, bytes);
    std::string_view wav = inMemory ? std::string_view(bytes.c_str(), bytes.size()) : "";
    Path path = inMemory ? "" : encoded(sound);
    auto work = [&] {
      return toJson(inMemory ? own_->transcribe(wav, "the sound", options)
                             : own_->transcribe(path, options));
    };
    return objectOf(unlocked("Error", work, workspace));
  }

private:
  std::unique_ptr<session::Transcriber> own_;
  unsigned generation_ = forkGeneration();
};

} // namespace

void bindSpeech(nb::module_& module) {
  nb::class_<Transcriber>(module, "Transcriber")
      .def(nb::init<nb::handle, nb::handle, const nb::dict&>())
      .def("load", &Transcriber::load)
      .def("transcribe", &Transcriber::transcribe);
}

} // namespace wherry::python
