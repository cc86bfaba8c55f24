// `chat`: the library of chat/ runs here, and the model on the device.
#pragma once

#include "session/device_model.h"

#include <wherry/chat.hpp>

namespace wherry::session {

struct ChatRequest : JobRequest {
  std::string system;
  int context = 0, chunk = 0;
};

Options optionsOf(ChatRequest& request);
/// All but its variables.
Options optionsOf(ReplyOptions& reply);

/// The packed tokenizer of a GGUF file, a folder or a module. Throws if it has none.
std::string textOf(const Path& file);

/// Does `work`, and has what the chat library throws be an Error.
void withErrors(const std::function<void()>& work);

class Conversation {
public:
  explicit Conversation(const ChatRequest& request);

  /// Lets `work` use the chat. A device's failure comes out of it as it was thrown.
  void use(const std::function<void(Chat&)>& work);
  /// The packed tokenizer.
  std::shared_ptr<const std::string> text() const { return text_; }
  /// From any thread.
  void cancel() { chat_->cancel(); }

  /// Is asked before each run of the model. Once it says true, the reply ends as cancelled.
  std::function<bool()> interrupted;

private:
  wherry_status attempt(const std::function<void()>& call, wherry_error* error);

  DeviceModel model_;
  std::shared_ptr<const std::string> text_;
  Tensor logits_;
  std::exception_ptr thrown_;
  std::optional<Chat> chat_;
};

std::string toJson(const ChatReply& reply);

} // namespace wherry::session
