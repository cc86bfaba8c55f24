#include "session/chat/chat.h"

#include "base/format.h"
#include "tools/command_line.h"

#include <unistd.h>

#include <charconv>
#include <iostream>

namespace wherry {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";

struct ChatSettings {
  ReplyOptions reply;
  bool raw = false, special = false, json = false;
};

void readVariable(TemplateVariables& variables, const Argument& argument) {
  std::string word = argument.text();
  size_t equals = word.find('=');
  if (!equals || equals == std::string::npos)
    throw UsageError(format("--variable {} is not NAME=VALUE", quote(word)),
                     "write it as in enable_thinking=false");
  std::string value = word.substr(equals + 1);
  auto& variable = variables[word.substr(0, equals)];
  int32_t number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  bool isTrue = value == "true" || value == "True";
  if (isTrue || value == "false" || value == "False")
    variable = isTrue;
  else if (value == std::to_string(number))
    variable = number;
  else
    variable = value;
}

/// At once. A model's text may not drive a terminal.
void showText(std::string_view text) {
  static const bool onTerminal = isatty(STDOUT_FILENO);
  while (!text.empty()) {
    size_t end = onTerminal ? std::min(text.find_first_of("\n\t"), text.size()) : 0;
    fmt::print("{}", end ? printable(text.substr(0, end)) : text.substr(0, 1));
    text.remove_prefix(std::max<size_t>(end, 1));
  }
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write the reply");
}

/// False if Ctrl-C cut it short.
bool answer(session::Conversation& conversation, const std::string& text,
            const ChatSettings& settings) {
  CtrlC noted;
  bool shown = false;
  try {
    conversation.use([&](Chat& chat) {
      uint32_t flags = WHERRY_TEXT_FRAMED | (settings.special ? WHERRY_TEXT_SPECIAL : 0);
      if (settings.raw)
        chat.start_completion(chat.tokenizer().encode(text, flags), settings.reply);
      else
        chat.start(text, settings.reply);
      for (std::string_view piece; !(piece = chat.next()).empty(); shown = !settings.json)
        showText(settings.json ? "" : piece);
      if (settings.json)
        fmt::print("{}", session::toJson(chat.reply()));
    });
  } catch (const Error&) {
    showText(shown ? "\n" : "");
    throw;
  }
  showText("\n");
  return !CtrlC::happened();
}

/// A line, and the next one too if it ends with a backslash. Nothing once the input ends.
std::optional<std::string> readTurn(bool onTerminal) {
  std::string text;
  for (std::string line;; text.back() = '\n') {
    std::fputs(!onTerminal ? "" : text.empty() ? "> " : "  ", stderr);
    if (!std::getline(std::cin, line)) {
      std::fputs(onTerminal ? "\n" : "", stderr);
      return text.empty() ? std::nullopt : std::optional(text);
    }
    line.erase(0, line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
    text += line.substr(0, line.size() - line.ends_with('\r'));
    if (!text.ends_with('\\'))
      return text;
  }
}

/// False if Ctrl-C ended it.
bool converse(session::Conversation& conversation, const ChatSettings& settings, bool hasSystem) {
  bool onTerminal = isatty(STDIN_FILENO);
  if (onTerminal)
    std::fputs("Ctrl-C stops a reply, /reset starts afresh, and Ctrl-D or /exit leaves.\n", stderr);
  for (std::optional<std::string> text; (text = readTurn(onTerminal)) && *text != "/exit";) {
    try {
      if (*text == "/reset")
        conversation.use([&](Chat& chat) { chat.erase(hasSystem); });
      else if (!text->empty() && !answer(conversation, *text, settings) && !onTerminal)
        return false;
    } catch (const Error& error) {
      // The conversation is as it was, so a person can carry on.
      if (!onTerminal || error.kind() != ErrorKind::Input)
        throw;
      std::fputs(error.report().c_str(), stderr);
      std::fputs("That turn was dropped. /reset drops the earlier ones too.\n", stderr);
    }
  }
  return true;
}

} // namespace

void chatCommand(CommandLine& line) {
  session::ChatRequest request;
  ChatSettings settings;
  std::string prompt;
  line.addFile("MODEL", request.file,
               "A GGUF file, a Hugging Face or GenAI folder, or the module made from one");
  line.add("--prompt TEXT", prompt, parse::text(),
           "Answer this and leave; without it, each line of the input is a turn");
  line.add("--raw", settings.raw, parse::flag(), "Continue the text, with no chat template");
  line.add("--special", settings.special, parse::flag(),
           "With --raw, let the text spell control tokens");
  line.add("--variable NAME=VALUE", settings.reply.variables, {Arity::Many, "", readVariable},
           "For the chat template, as in enable_thinking=false");
  line.add(session::optionsOf(settings.reply));
  line.parse(request);
  settings.json = line.json;
  if (settings.raw)
    refuse(request.given, {"--system", "--variable"}, "--raw skips the chat template",
           "leave out one of the two");
  else
    refuse(request.given, {"--special"}, "a message never has control tokens", "add --raw");

  std::optional<session::Conversation> conversation;
  attend([&] { conversation.emplace(request); });
  conversation->interrupted = CtrlC::happened;
  bool finished = prompt.empty() ? converse(*conversation, settings, !request.system.empty())
                                 : answer(*conversation, prompt, settings);
  if (!finished)
    throw Error(ErrorKind::Cancelled, "interrupted");
}

} // namespace wherry
