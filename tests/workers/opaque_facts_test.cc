#include "daemon/workers/opaque_facts.h"

#include <gtest/gtest.h>

namespace nnmux {
namespace {

TEST(OpaqueFacts, PortsAreLimited) {
  OpaqueFacts facts;
  facts.outputs.assign(4096, Port{.type = ElementType::kFloat32});
  EXPECT_EQ(CheckOpaqueFacts(facts), absl::OkStatus());
  facts.outputs.push_back({.type = ElementType::kFloat32});
  EXPECT_EQ(CheckOpaqueFacts(facts), OverLimit("it has 4097 outputs, over the limit of 4096"));
}

}  // namespace
}  // namespace nnmux
