// Runs a classifier on a file of raw float32 values, and prints the class that scores highest.
#include <wherry/runtime.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: classify MODULE.so INPUT.bin\n";
    return 2;
  }
  std::ifstream file(argv[2], std::ios::binary);
  if (!file)
    throw std::runtime_error(std::string("cannot read ") + argv[2]);
  std::vector<float> input;
  for (float value = 0; file.read(reinterpret_cast<char*>(&value), sizeof value);)
    input.push_back(value);

  auto module = wherry::Module::load(argv[1]);
  wherry::Instance model(module, {.threads = 2});
  model.set_input(0, input);
  model.run();

  std::span<const float> scores = model.output<float>(0);
  std::cout << "class " << std::ranges::max_element(scores) - scores.begin() << "\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
