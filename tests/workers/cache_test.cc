// The compilation cache.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "daemon/workers/disk_cache.h"
#include "tests/workers/fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;

class CacheTest : public WorkersTest {
 protected:
  std::vector<fs::path> Files() const {
    return {fs::directory_iterator(config_.cache_folder), fs::directory_iterator()};
  }

  // Room for four small entries.
  const DiskCache cache_{config_.cache_folder, 4 * 4096, "scope"};
};

TEST_F(CacheTest, EntriesOutliveAWorkerAndBelongToOneOwnerAndOneSetUp) {
  EXPECT_EQ(Ask("get key"), "none");
  ASSERT_TRUE(Do("put key entry").ok());
  ASSERT_FALSE(Do("exit").ok());
  EXPECT_EQ(Ask("get key"), "entry");
  EXPECT_EQ(Ask("get other"), "none");
  EXPECT_EQ(Ask("get key", "bob"), "none");
  EXPECT_EQ(Ask("get key", ""), "none");
  const auto half = workers_.Open("faulty", {.owner = "alice", .allow_fp16 = true}).value();
  EXPECT_EQ(half->Compile(ModelOf({{"compile", "get key"}})).status().message(), "none");
  faulty().settings["method"] = "another";
  Configure();
  ASSERT_FALSE(Do("exit").ok());
  EXPECT_EQ(Ask("get key"), "none");
  EXPECT_EQ(fs::status(config_.cache_folder).permissions(), fs::perms::owner_all);
}

TEST_F(CacheTest, TheLeastRecentlyUsedGoAndOthersFilesStay) {
  const std::string foreign = folder_.Write("cache/notes.txt", "mine");
  const std::string unfinished = folder_.Write(Cat("cache/", std::string(64, 'a'), ".part-1"), "");
  for (const char* key : {"a", "b", "c", "d"}) cache_.Put(key, key);
  EXPECT_FALSE(fs::exists(unfinished));
  EXPECT_EQ(cache_.Get("a"), "a");
  cache_.Put("e", "");
  cache_.Put("too large", std::string(4 * 4096, 'x'));
  EXPECT_EQ(cache_.Get("b"), std::nullopt);
  EXPECT_EQ(cache_.Get("too large"), std::nullopt);
  for (const char* key : {"a", "c", "d", "e"}) EXPECT_TRUE(cache_.Get(key)) << key;
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(CacheTest, AnUnfinishedEntryGoesUnlessItIsBeingWritten) {
  const std::string name = Cat("cache/", std::string(64, 'a'));
  const std::string abandoned = folder_.Write(name + ".part-1", "");
  const std::string in_progress = folder_.Write(name + ".part-2", "");
  const UniqueFd writer(open(in_progress.c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_EQ(flock(writer.get(), LOCK_EX), 0);
  cache_.Put("key", "entry");
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(in_progress));
}

TEST_F(CacheTest, ADamagedOrSwappedEntryIsMissing) {
  const std::string entry(200, 'e');
  cache_.Put("key", entry);
  const fs::path file = Files().at(0);
  std::stringstream stream;
  stream << std::ifstream(file).rdbuf();
  const std::string good = stream.str();
  const auto read_as = [&](const std::string& bytes) {
    std::ofstream(file) << bytes;
    return cache_.Get("key");
  };
  for (size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    EXPECT_EQ(read_as(flipped), std::nullopt) << at;
    EXPECT_EQ(read_as(good.substr(0, at)), std::nullopt) << at;
  }
  EXPECT_EQ(read_as(good + '\0'), std::nullopt);
  EXPECT_EQ(read_as(good), entry);

  fs::remove(file);
  cache_.Put("other", entry);
  fs::rename(Files().at(0), file);
  EXPECT_EQ(cache_.Get("key"), std::nullopt);
  cache_.Put("key", entry);
  EXPECT_EQ(cache_.Get("key"), entry);
}

TEST_F(CacheTest, AWriteThatFailsAtAnyByteLeavesTheOldEntry) {
  cache_.Put("key", "old");
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit original = {};
  getrlimit(RLIMIT_FSIZE, &original);
  for (rlim_t room = 0; room < 64 + 100; ++room) {
    const rlimit limit = {room, original.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
    cache_.Put("key", std::string(100, 'n'));
    setrlimit(RLIMIT_FSIZE, &original);
    EXPECT_EQ(cache_.Get("key"), "old");
    EXPECT_EQ(Files().size(), 1);
  }
  std::signal(SIGXFSZ, handler);
}

TEST_F(CacheTest, AReaderSeesOneWholeEntryWhileItIsReplaced) {
  const std::string entries[] = {std::string(3000, 'a'), std::string(2000, 'b')};
  cache_.Put("key", entries[0]);
  std::thread writer([&] {
    for (int round = 0; round < 100; ++round) cache_.Put("key", entries[round % 2]);
  });
  for (int round = 0; round < 300; ++round)
    EXPECT_THAT(cache_.Get("key"), ::testing::AnyOf(entries[0], entries[1]));
  writer.join();
}

TEST_F(CacheTest, AFolderThatCannotBeMadeCostsNothingElse) {
  config_.cache_folder = folder_.Write("file", "") + "/cache";
  Configure();
  EXPECT_TRUE(Do("put key entry").ok());
  EXPECT_EQ(Ask("get key"), "none");
  EXPECT_EQ(Report().restarts, 0);
}

}  // namespace
}  // namespace nnmux::testing
