#include "graph/import/tflite_file.h"

#include <gtest/gtest.h>

namespace nnmux {
namespace {

TEST(TfliteFile, ReadsWideNumbersThatAreNotAligned) {
  // A length, and then 7 and -2.
  alignas(int64_t) const int32_t words[] = {2, 7, 0, -2, -1};
  EXPECT_EQ(ToInts(reinterpret_cast<const flatbuffers::Vector<int64_t>*>(words)), Ints({7, -2}));
}

}  // namespace
}  // namespace nnmux
