// What each NAME_fuzzer.cc defines. libfuzzer_main.cc drives it in the sanitizer build, and
// replay_main.cc in every build.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nnmux::fuzz {

// Valid inputs to start from, the same each time.
std::vector<std::string> Seeds();

// Gives `input` to the product, and returns whether it was accepted. Aborts if a promise is broken.
bool Try(std::string_view input);

}  // namespace nnmux::fuzz
