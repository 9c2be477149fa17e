#include <gtest/gtest.h>
#include <sys/mman.h>

#include "graph/import/import.h"

namespace nnmux {
namespace {

TEST(SizeLimit, AnOnnxFileOf2GibIsRefusedUnread) {
  constexpr size_t kSize = size_t{2} << 30;
  void* file = mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(file, MAP_FAILED);
  // Its start tells the format.
  ASSERT_EQ(mprotect(file, 1 << 20, PROT_READ), 0);
  const absl::Status status = ImportModel({static_cast<std::byte*>(file), kSize}, nullptr).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_NE(status.ToString().find("at most 2 GiB"), std::string::npos) << status;
  munmap(file, kSize);
}

}  // namespace
}  // namespace nnmux
