// fuzz_NAME CORPUS [libFuzzer's flags] puts the target's seeds in the folder CORPUS and fuzzes.
// Given files instead of a folder, it tries those.
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  if (*argc < 2 || !std::filesystem::is_directory((*argv)[1])) return 0;
  const std::filesystem::path corpus = (*argv)[1];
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
