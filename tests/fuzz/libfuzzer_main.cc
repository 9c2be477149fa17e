// fuzz_NAME CORPUS [libFuzzer's flags] puts the target's seeds in the folder CORPUS and fuzzes.
// Given files instead of a folder, it tries those.
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.h"

namespace {

// Flags on the command line come after these, and so win. Naming new functions starts a symbolizer,
// whose pipes would count as leaked. Where threads free memory late, libFuzzer would look for leaks
// after nearly every input; they are still looked for at the end.
void AddDefaultFlags(int& count, char**& arguments) {
  static std::string flags[] = {"-print_funcs=0", "-detect_leaks=0"};
  static std::vector<char*> all(arguments, arguments + count + 1);
  for (std::string& flag : flags) all.insert(all.begin() + 1, flag.data());
  count += std::size(flags);
  arguments = all.data();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = *argc > 1 ? (*argv)[1] : "";
  AddDefaultFlags(*argc, *argv);
  if (!std::filesystem::is_directory(corpus)) return 0;
  int index = 0;
  for (const std::string& seed : nnmux::fuzz::Seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(index++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  nnmux::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
