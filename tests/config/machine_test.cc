#include "daemon/config/machine.h"

#include <gtest/gtest.h>

#include "tests/daemon/process.h"

namespace nnmux::testing {
namespace {

class Cgroups : public ::testing::Test {
 protected:
  void Describe(const std::string& groups, const std::string& mounts) {
    root_.Write("proc/self/cgroup", groups);
    root_.Write("proc/self/mountinfo", "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts);
  }
  CgroupLimits Read() const { return CgroupLimits::Read(root_.path()); }

  TempFolder root_;
};

TEST_F(Cgroups, Version2TakesTheTightestAncestor) {
  Describe("0::/system.slice/nnmux.service\n",
           "30 20 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n");
  const std::string slice = "sys/fs/cgroup/system.slice/";
  root_.Write(slice + "nnmux.service/cpu.max", "max 100000\n");
  root_.Write(slice + "nnmux.service/memory.max", "max\n");
  root_.Write(slice + "other.service/cpu.max", "1000 100000\n");
  EXPECT_EQ(Read().cpus, std::nullopt);
  EXPECT_EQ(Read().memory, std::nullopt);

  root_.Write(slice + "nnmux.service/cpu.max", "200000 50000\n");
  root_.Write(slice + "nnmux.service/memory.high", "4096\n");
  EXPECT_EQ(Read().cpus, 4);
  EXPECT_EQ(Read().memory, 4096);
  root_.Write(slice + "cpu.max", "250000 100000\n");
  root_.Write(slice + "memory.max", "2048\n");
  EXPECT_EQ(Read().cpus, 2.5);
  EXPECT_EQ(Read().memory, 2048);
}

TEST_F(Cgroups, Version1HasAHierarchyForEachController) {
  Describe("4:memory:/a/b\n3:cpuset:/c\n2:cpu,cpuacct:/a/b\n0::/\n",
           "31 20 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
           "32 20 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
           "33 20 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n");
  root_.Write("cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n");
  root_.Write("cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
  root_.Write("cg/memory/a/b/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(Read().cpus, std::nullopt);
  EXPECT_EQ(Read().memory, std::nullopt);

  root_.Write("cg/cpu,cpuacct/a/cpu.cfs_quota_us", "300000\n");
  root_.Write("cg/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
  root_.Write("cg/memory/a/memory.limit_in_bytes", "2147483648\n");
  EXPECT_EQ(Read().cpus, 3);
  EXPECT_EQ(Read().memory, uint64_t{2} << 30);
}

TEST_F(Cgroups, AContainerHasOnlyItsOwnPartMounted) {
  Describe("0::/docker/one\n",
           "30 20 0:26 /docker/one /my\\040groups ro - cgroup2 cgroup2 rw\n"
           "31 20 0:26 /docker/two /other ro - cgroup2 cgroup2 rw\n");
  root_.Write("my groups/cpu.max", "150000 100000\n");
  root_.Write("other/cpu.max", "1000 100000\n");
  EXPECT_EQ(Read().cpus, 1.5);
}

TEST_F(Cgroups, NeedNotExist) { EXPECT_EQ(Read().cpus, std::nullopt); }

TEST(Threads, AreTheLeastOfCoresAndQuotaUnlessStated) {
  Machine machine{.affinity_cores = 8};
  EXPECT_EQ(machine.Threads({}), 8);
  EXPECT_EQ(machine.Threads({.cores = {4, 5, 6}}), 3);
  machine.cpu_quota = 2.5;
  EXPECT_EQ(machine.Threads({}), 2);
  EXPECT_EQ(machine.Threads({.cores = {4}}), 1);
  EXPECT_EQ(machine.Threads({.threads = 12}), 12);
  machine.cpu_quota = 0.2;
  EXPECT_EQ(machine.Threads({}), 1);
}

}  // namespace
}  // namespace nnmux::testing
