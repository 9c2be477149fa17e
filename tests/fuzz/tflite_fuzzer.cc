// TFLite files, from import to a run.
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/load_and_run.h"
#include "tests/fuzz/target.h"

namespace nnmux::fuzz {

std::vector<std::string> Seeds() { return TfliteSeeds(); }

bool Try(std::string_view input) { return LoadAndRun(input).ok(); }

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return MutateForLibFuzzer(MutateTflite, data, size, most, seed);
}

}  // namespace nnmux::fuzz
