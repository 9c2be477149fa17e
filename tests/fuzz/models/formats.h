// Valid models of each format, and changes to them that keep the file readable. Changed bytes would
// seldom get past the parser.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/support/dice.h"

namespace nnmux::fuzz {

// Between them they have every operator that the importer knows.
std::vector<std::string> OnnxSeeds();
std::vector<std::string> TfliteSeeds();

// Change a few things in a model. They give nothing for bytes that do not parse.
std::string MutateOnnx(std::string_view bytes, testing::Dice& dice);
std::string MutateTflite(std::string_view bytes, testing::Dice& dice);

// The body of an LLVMFuzzerCustomMutator(). It leaves some turns to libFuzzer's own mutations.
size_t MutateForLibFuzzer(decltype(MutateOnnx)* mutate, uint8_t* data, size_t size, size_t most,
                          unsigned seed);

}  // namespace nnmux::fuzz
