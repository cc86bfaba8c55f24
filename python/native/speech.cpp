// wherry/_speech.py holds the lock that keeps one thread at a time in a Transcriber.
#include "python/native/calls.h"
#include "session/transcribe.h"

namespace wherry::python {

void bindSpeech(nb::module_& module) {
  using namespace session;
  using Held = Linked<Transcriber>;
  nb::class_<Held>(module, "Transcriber")
      .def("__init__",
           [](Held* self, nb::handle workspace, const Path& file, const nb::dict& keywords) {
             auto request = requestOf<TranscriberRequest>(keywords, file);
             new (self) Held("Error", [&] { return Transcriber(request); }, workspace);
           })
      .def("load",
           [](Held& self, nb::handle workspace) {
             attend("Error", [&own = self.get()] { own.load(); }, workspace);
           })
      // `sound` is a path, or the bytes of a WAV file.
      .def("transcribe",
           [](Held& self, nb::handle workspace, nb::handle sound, const nb::dict& keywords) {
             auto options = requestOf<SpeechOptions>(keywords);
             nb::bytes bytes;
             bool inMemory = nb::try_cast(sound, bytes);
             std::string_view wav = inMemory ? std::string_view(bytes.c_str(), bytes.size()) : "";
             auto work = [&, &own = self.get(), path = inMemory ? "" : encoded(sound)] {
               return toJson(inMemory ? own.transcribe(wav, "the sound", options)
                                      : own.transcribe(path, options));
             };
             return objectOf(unlocked("Error", work, workspace));
           });
}

} // namespace wherry::python
