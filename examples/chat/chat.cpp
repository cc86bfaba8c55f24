// Chats with a language model's module: each line of the input is a turn.
#include <wherry/chat.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: chat MODULE.so [TEMPERATURE]\n";
    return 2;
  }
  wherry::Chat chat(wherry::Module::load(argv[1]));
  chat.add({"system", "Be brief."});
  wherry::ReplyOptions options = {.max_tokens = 64};
  if (argc == 3)
    options.temperature = std::stof(argv[2]);

  for (std::string line; std::getline(std::cin, line);) {
    // Forget the oldest turn, so that the context has room for the next.
    if (chat.messages().size() > 9)
      chat.erase(1, 2);
    chat.send(line, options, [](std::string_view text) { std::cout << text << std::flush; });
    std::cout << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
