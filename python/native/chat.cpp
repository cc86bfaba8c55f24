// session/chat/. Text crosses as UTF-8 bytes, so that any character may be in it.
#include "session/chat/chat.h"

#include "python/native/calls.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace wherry::python {
namespace {

using Messages = std::vector<std::pair<std::string, nb::bytes>>;

std::string_view viewOf(const nb::bytes& text) { return {text.c_str(), text.size()}; }

/// Holds its tables, and whatever holds them.
struct OwnTokenizer {
  std::shared_ptr<const void> owner;
  Tokenizer tokenizer;
};

template <typename Work>
auto tokenizing(Work work) {
  std::optional<std::invoke_result_t<Work>> result;
  attend("Error", [&] { session::withErrors([&] { result.emplace(work()); }); });
  return std::move(*result);
}

/// For one thread at a time, which Python's side sees to, but for cancel().
class Talk {
public:
  Talk(nb::handle workspace, nb::handle file, const nb::dict& keywords) {
    session::ChatRequest request;
    request.file = encoded(file);
    readKeywords(optionsOf(request), keywords);
    attend("Error", [&] { conversation_.reset(new session::Conversation(request)); }, workspace);
    conversation_->interrupted = signalled;
  }

  /// A signal is heard only between runs, since to leave one would lose the link to the device.
  template <typename Work>
  auto use(Work work) {
    if (generation_ != forkGeneration())
      raise("DeviceError", "a chat cannot be used after a fork", "make another in this process");
    std::optional<std::invoke_result_t<Work, Chat&>> result;
    try {
      restartSignalTimer();
      nb::gil_scoped_release released;
      conversation_->use([&](Chat& chat) { result.emplace(work(chat)); });
    } catch (const Error&) {
      attend("Error", [thrown = std::current_exception()] { std::rethrow_exception(thrown); });
    }
    if (PyErr_Occurred())
      throw nb::python_error();
    return std::move(result.value());
  }

  void cancel() { conversation_->cancel(); }

  OwnTokenizer tokenizer() {
    auto text = conversation_->text();
    return {text, Tokenizer(*text)};
  }

  Talk(const Talk&) = delete;
  Talk& operator=(const Talk&) = delete;
  ~Talk() {
    // The device's process belongs to the parent.
    if (generation_ != forkGeneration())
      (void)conversation_.release(); // NOLINT(bugprone-unused-return-value)
  }

private:
  std::unique_ptr<session::Conversation> conversation_;
  unsigned generation_ = forkGeneration();
};

ReplyOptions replyOptionsOf(const nb::dict& keywords, TemplateVariables variables) {
  ReplyOptions options = {.variables = std::move(variables)};
  readKeywords(session::optionsOf(options), keywords);
  return options;
}

void bindTokenizer(nb::module_& module) {
  nb::class_<OwnTokenizer>(module, "Tokenizer")
      .def("__init__",
           [](OwnTokenizer* self, nb::handle workspace, nb::handle file) {
             auto text = std::make_shared<std::string>(unlocked(
                 "Error", [path = encoded(file)] { return session::textOf(path); }, workspace));
             new (self) OwnTokenizer{text, tokenizing([&] { return Tokenizer(*text); })};
           })
      .def("size", [](const OwnTokenizer& self) { return self.tokenizer.size(); })
      .def("find", [](const OwnTokenizer& self,
                      const nb::bytes& text) { return self.tokenizer.find(viewOf(text)); })
      .def("encode",
           [](const OwnTokenizer& self, const nb::bytes& text, uint32_t flags) {
             return tokenizing(
                 [&, view = viewOf(text)] { return self.tokenizer.encode(view, flags); });
           })
      .def("decode",
           [](const OwnTokenizer& self, const std::vector<int32_t>& tokens, uint32_t flags) {
             return tokenizing([&] { return self.tokenizer.decode(tokens, flags); });
           })
      .def("apply_template",
           [](const OwnTokenizer& self, const Messages& given, const TemplateVariables& variables) {
             std::vector<ChatMessage> messages;
             for (const auto& [role, content] : given)
               messages.push_back({role, std::string(viewOf(content))});
             auto prompt =
                 tokenizing([&] { return self.tokenizer.apply_template(messages, variables); });
             return std::pair(prompt.text, prompt.tokens);
           });
}

} // namespace

void bindChat(nb::module_& module) {
  bindTokenizer(module);
  nb::class_<Talk>(module, "Talk")
      .def(nb::init<nb::handle, nb::handle, const nb::dict&>())
      .def("tokenizer", &Talk::tokenizer)
      .def("cancel", &Talk::cancel)
      .def("add",
           [](Talk& self, const std::string& role, const nb::bytes& content) {
             ChatMessage message = {role, std::string(viewOf(content))};
             self.use([&](Chat& chat) { return chat.add(message), true; });
           })
      .def("erase",
           [](Talk& self, size_t first, size_t count) {
             self.use([&](Chat& chat) { return chat.erase(first, count), true; });
           })
      .def("messages",
           [](Talk& self) {
             std::vector<std::pair<std::string, std::string>> messages;
             for (const ChatMessage& message : self.use([](Chat& chat) { return chat.messages(); }))
               messages.emplace_back(message.role, message.content);
             return messages;
           })
      .def("start",
           [](Talk& self, const nb::bytes& text, const nb::dict& keywords,
              TemplateVariables variables) {
             ReplyOptions options = replyOptionsOf(keywords, std::move(variables));
             self.use(
                 [&, view = viewOf(text)](Chat& chat) { return chat.start(view, options), true; });
           })
      .def("start_completion",
           [](Talk& self, const std::vector<int32_t>& tokens, const nb::dict& keywords) {
             ReplyOptions options = replyOptionsOf(keywords, {});
             self.use([&](Chat& chat) { return chat.start_completion(tokens, options), true; });
           })
      .def("next",
           [](Talk& self) { return self.use([](Chat& chat) { return std::string(chat.next()); }); })
      .def("reply", [](Talk& self) {
        return objectOf(self.use([](Chat& chat) { return session::toJson(chat.reply()); }));
      });
}

} // namespace wherry::python
