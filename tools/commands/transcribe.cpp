#include "session/transcribe.h"

#include "tools/command_line.h"

namespace wherry {

void transcribeCommand(CommandLine& line) {
  session::TranscribeRequest request;
  line.addFile("MODEL", request.file,
               "A Whisper's Hugging Face folder, or the module made from it");
  line.parse(request);
  line.show(attend(session::transcribe, request), [](const session::Transcript& transcript) {
    if (!transcript.text.empty())
      fmt::print("{}\n", transcript.text);
  });
}

} // namespace wherry
