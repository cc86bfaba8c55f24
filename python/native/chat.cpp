// session/chat/. wherry/_chat.py holds the lock that keeps one thread at a time in a Talk, but for
// cancel().
#include "session/chat/chat.h"

#include "python/native/calls.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

namespace wherry::python {
namespace {

using session::Conversation;
using Talk = Linked<Conversation>;

/// Holds its tables.
struct OwnTokenizer : Tokenizer {
  explicit OwnTokenizer(std::shared_ptr<const std::string> text)
      : Tokenizer(*text), tables(std::move(text)) {}

  std::shared_ptr<const std::string> tables;
};

auto tokenizing(const auto& work, nb::handle workspace = {}) {
  return unlocked("Error", [&] { return resultOf(session::withErrors, work); }, workspace);
}

/// A signal is heard only between runs, since to leave one would lose the link to the device.
auto use(Talk& talk, auto member, const auto&... arguments) {
  auto around = [&conversation = talk.get()](const std::function<void(Chat&)>& work) {
    try {
      restartSignalTimer();
      nb::gil_scoped_release released;
      conversation.use(work);
    } catch (const Error&) {
      attend("Error", [thrown = std::current_exception()] { std::rethrow_exception(thrown); });
    }
    if (PyErr_Occurred())
      throw nb::python_error();
  };
  return resultOf<Chat&>(around, [&](Chat& chat) { return (chat.*member)(arguments...); });
}

void bindTokenizer(nb::module_& module) {
  using Self = const OwnTokenizer&;
  nb::class_<OwnTokenizer>(module, "Tokenizer")
      .def("__init__",
           [](OwnTokenizer* self, nb::handle workspace, const Path& file) {
             auto read = [&] {
               return OwnTokenizer(std::make_shared<std::string>(session::textOf(file)));
             };
             new (self) OwnTokenizer(tokenizing(read, workspace));
           })
      .def("size", &Tokenizer::size)
      .def("find", [](Self self, const std::string& text) { return self.find(text); })
      .def("encode",
           [](Self self, const std::string& text, uint32_t flags) {
             return tokenizing([&] { return self.encode(text, flags); });
           })
      .def("decode",
           [](Self self, const std::vector<int32_t>& tokens, uint32_t flags) {
             return tokenizing([&] { return self.decode(tokens, flags); });
           })
      .def("apply_template", [](Self self, const std::vector<ChatMessage>& messages,
                                const TemplateVariables& variables) {
        auto [text, tokens] = tokenizing([&] { return self.apply_template(messages, variables); });
        return std::pair(text, tokens);
      });
}

} // namespace

void bindChat(nb::module_& module) {
  nb::class_<ChatMessage>(module, "Message")
      .def(nb::init<std::string, std::string>())
      .def_ro("role", &ChatMessage::role)
      .def_ro("content", &ChatMessage::content);
  nb::class_<ReplyOptions>(module, "ReplyOptions")
      .def("__init__",
           [](ReplyOptions* self, const nb::dict& keywords, TemplateVariables variables) {
             ReplyOptions options{.variables = std::move(variables)};
             readKeywords(session::optionsOf(options), keywords);
             new (self) ReplyOptions(std::move(options));
           });
  bindTokenizer(module);
  nb::class_<Talk>(module, "Talk")
      .def("__init__",
           [](Talk* self, nb::handle workspace, const Path& file, const nb::dict& keywords) {
             auto request = requestOf<session::ChatRequest>(keywords, file);
             new (self) Talk("Error", [&] { return Conversation(request); }, workspace);
             self->get().interrupted = signalled;
           })
      .def("tokenizer", [](Talk& self) { return OwnTokenizer(self.get().text()); })
      .def("cancel", [](Talk& self) { self.isOurs() ? self.get().cancel() : void(); })
      .def("add", [](Talk& self, const ChatMessage& message) { use(self, &Chat::add, message); })
      .def("erase", [](Talk& self, size_t at, size_t count) { use(self, &Chat::erase, at, count); })
      .def("messages", [](Talk& self) { return use(self, &Chat::messages); })
      .def("start", [](Talk& self, const std::string& text,
                       const ReplyOptions& options) { use(self, &Chat::start, text, options); })
      .def("start_completion",
           [](Talk& self, const std::vector<int32_t>& tokens, const ReplyOptions& options) {
             use(self, &Chat::start_completion, tokens, options);
           })
      .def("next", [](Talk& self) { return std::string(use(self, &Chat::next)); })
      .def("reply", [](Talk& self) { return objectOf(session::toJson(use(self, &Chat::reply))); });
}

} // namespace wherry::python
