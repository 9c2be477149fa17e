#include "tests/fuzz/models/formats.h"

#include <algorithm>

// Only libFuzzer defines it, and only libFuzzer has it called.
extern "C" __attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace nnmux::fuzz {

size_t MutateForLibFuzzer(decltype(MutateOnnx)* mutate, uint8_t* data, size_t size, size_t most,
                          unsigned seed) {
  testing::Dice dice(seed);
  const std::string changed =
      dice.OneIn(8) ? "" : mutate({reinterpret_cast<const char*>(data), size}, dice);
  if (changed.empty() || changed.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}

}  // namespace nnmux::fuzz
