// As calls.c, through the C++ wrapper.
#include <wherry/runtime.hpp>

#include <array>
#include <cstdio>
#include <fstream>
#include <iterator>

namespace {

std::array<std::array<float, 64>, 2> images;

void runBoth(const char* way, wherry::Instance& model) {
  std::printf("%s", way);
  for (const auto& image : images) {
    model.set_input("image", image);
    model.run();
    for (float score : model.output<float>("probabilities"))
      std::printf(" %.9g", score);
  }
  std::printf("\n");
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::fread(images.data(), sizeof images, 1, stdin) != 1)
    return 2;
  std::ifstream file(argv[1], std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  wherry::Instance mapped(wherry::Module::load(argv[1]));
  wherry::Instance copied(wherry::Module::from_memory(std::as_bytes(std::span(bytes))));
  runBoth("load", mapped);
  runBoth("from-memory", copied);

  std::array<float, 10> result;
  mapped.bind_output("probabilities", result);
  mapped.prepare();
  runBoth("bound", mapped);

  size_t layers = 0;
  copied.reset();
  copied.set_observer([&](size_t, std::span<const std::byte>) { return ++layers > 0; });
  runBoth("observed", copied);
  return layers == 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
