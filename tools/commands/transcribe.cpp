#include "session/transcribe.h"

#include "tools/command_line.h"

namespace wherry {

int transcribeCommand(CommandLine& line) {
  session::TranscribeRequest request;
  line.addFile("MODEL", request.file,
               "A Whisper's Hugging Face folder, or the module made from it");
  line.add(optionsOf(request));
  line.addJson();
  line.parse();
  session::Transcript transcript = attend(session::transcribe, request);
  if (line.json)
    return printJson(toJson(transcript));
  if (!transcript.text.empty())
    fmt::print("{}\n", transcript.text);
  return 0;
}

} // namespace wherry
