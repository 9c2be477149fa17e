#include "client/cli/data/npy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cli/arrays.h"

namespace nnmux::cli {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Npy(char version, const std::string& dict, const std::string& data) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dict.size());
  return "\x93NUMPY"s + version + '\0' + length + dict + data;
}

std::string Dict(const std::string& descr, const std::string& shape, bool fortran = false) {
  return Cat("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
             ", 'shape': ", shape, ", }  \n");
}

TEST(NpyTest, ReadsEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Array array = ParseNpy(Npy(version, Dict("'|i1'", "(3,)"), "\x01\x02\xff")).value();
    EXPECT_EQ(TypeAndShape(array), "int8[3]");
    EXPECT_THAT(Values(array), ElementsAre(1, 2, -1));
  }
}

TEST(NpyTest, ReadsBothByteOrders) {
  EXPECT_THAT(Values(ParseNpy(Npy(1, Dict("'>u2'", "(2,)"), "\x01\x02\0\x03"s)).value()),
              ElementsAre(0x102, 3));
  EXPECT_THAT(Values(ParseNpy(Npy(1, Dict("'<u2'", "(2,)"), "\x01\x02\0\x03"s)).value()),
              ElementsAre(0x201, 0x300));
}

TEST(NpyTest, ReordersFortranArrays) {
  const std::string data = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
  EXPECT_THAT(Values(ParseNpy(Npy(1, Dict("'|u1'", "(2, 3, 2)", true), data)).value()),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST(NpyTest, ReadsHeadersOfOtherWriters) {
  const std::string dict = R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})";
  EXPECT_EQ(TypeAndShape(ParseNpy(Npy(1, dict, "ab")).value()), "uint8[1,2]");
}

TEST(NpyTest, ReadsWhatItWrites) {
  for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0, 3}, Shape{5}, Shape(kMaxRank, 1)}) {
    for (const ElementType type :
         {ElementType::kFloat16, ElementType::kInt64, ElementType::kBool}) {
      Array array = Array::Zeros(type, shape).value();
      for (int64_t i = 0; i < array.size(); ++i) array.Set(i, (i + 1) % 2);
      const std::string file = FormatNpy(array).value();
      EXPECT_EQ((file.size() - array.bytes.size()) % 64, 0);
      EXPECT_EQ(TypeAndShape(ParseNpy(file).value()), TypeAndShape(array));
      EXPECT_EQ(ParseNpy(file)->bytes, array.bytes);
    }
  }
}

TEST(NpyTest, WidensBfloat16) {
  Array array = Array::Zeros(ElementType::kBfloat16, {1}).value();
  array.Set(0, -1.5);
  const Array read = ParseNpy(FormatNpy(array).value()).value();
  EXPECT_EQ(read.type, ElementType::kFloat32);
  EXPECT_THAT(Values(read), ElementsAre(-1.5));
}

TEST(NpyTest, RefusesAFileCutAnywhere) {
  const std::string file = Npy(2, Dict("'<f4'", "(2,)"), "12345678");
  ASSERT_TRUE(ParseNpy(file).ok());
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_FALSE(ParseNpy(file.substr(0, size)).ok()) << size;
  }
}

TEST(NpyTest, NamesWhatIsWrong) {
  const auto refusal = [](const std::string& dict) {
    return Refusal(ParseNpy(Npy(1, dict, "abcd")));
  };
  EXPECT_THAT(refusal(Dict("'<U1'", "(1,)")), HasSubstr("dtype is '<U1'"));
  EXPECT_THAT(refusal(Dict("[('a', '<f4')]", "(1,)")), HasSubstr("structured"));
  EXPECT_THAT(refusal(Dict("'<f4'", "(2,)")), HasSubstr("4 bytes of data; expected 8"));
  EXPECT_THAT(refusal(Dict("'<f4'", "(-1,)")), HasSubstr("negative"));
  EXPECT_THAT(refusal(Dict("'<f4'", "(4294967296, 4294967296)")), HasSubstr("over the limit"));
  EXPECT_THAT(refusal(Dict("'<f4'", "(x,)")), HasSubstr("expected integers"));
  EXPECT_THAT(refusal("{'descr'"), HasSubstr("expected descr"));
  EXPECT_THAT(Refusal(ParseNpy(Npy(4, Dict("'<f4'", "()"), "abcd"))), HasSubstr("version is 4"));
}

}  // namespace
}  // namespace nnmux::cli
