#include "daemon/config/units.h"

#include <gtest/gtest.h>

namespace nnmux {
namespace {

using namespace std::chrono_literals;

TEST(Units, Sizes) {
  for (const char* text : {"512 MiB", "512MiB", "512M", "512Mi", " 512 mib ", "0.5 GiB", "524288K",
                           "536870912", "536870912 bytes"}) {
    EXPECT_EQ(ParseSize(text), 512 << 20) << text;
  }
  EXPECT_EQ(ParseSize("1.5GB"), 1'500'000'000);
  EXPECT_EQ(ParseSize("0"), 0);
  for (const char* text : {"", "MiB", "-1", "1,5 GiB", "1.5", "1 MiBs", "1e3", "inf", "1 G 2 M",
                           "50%", "99999999 TiB"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
  EXPECT_EQ(FormatSize(1023), "1023 bytes");
  EXPECT_EQ(FormatSize(512 << 20), "512 MiB");
  EXPECT_EQ(FormatSize(uint64_t{3} << 29), "1.5 GiB");
}

TEST(Units, Durations) {
  for (const char* text : {"90m", "1h30m", "1h 30m", "1.5 hours", "90 min", "5400s"}) {
    EXPECT_EQ(ParseDuration(text), 90min) << text;
  }
  EXPECT_EQ(ParseDuration("250ms"), 250ms);
  EXPECT_EQ(ParseDuration("0"), 0ms);
  EXPECT_EQ(ParseDuration("0.1ms"), 1ms);
  for (const char* text : {"", "10", "m", "-1s", "1h30", "1 month", "10:00", "9999999d"}) {
    EXPECT_EQ(ParseDuration(text), std::nullopt) << text;
  }
}

TEST(Units, Cores) {
  EXPECT_EQ(ParseCores("6, 0-2,1"), std::vector({0, 1, 2, 6}));
  for (const char* text : {"", "3-1", "-1", "1-", "0--1", "big", "0-99999", "1,,2"}) {
    EXPECT_EQ(ParseCores(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace nnmux
