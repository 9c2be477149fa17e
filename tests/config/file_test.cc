#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "daemon/config/config_file.h"
#include "shm/addresses.h"
#include "tests/daemon/process.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string SourceFile(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(NNMUX_SOURCE "/" + name).rdbuf();
  return text.str();
}

class File : public ::testing::Test {
 protected:
  absl::StatusOr<Config> Load(const std::string& text, Flags flags = {}) const {
    flags.config = folder_.Write("nnmux.toml", text);
    return LoadConfig(flags, board_);
  }

  TempFolder folder_;
  const Machine board_{.allowed_cores = {0, 1, 2, 3}, .memory = uint64_t{2} << 30, .fds = 4096};
};

TEST_F(File, DefaultsFollowTheMachine) {
  const Config config = LoadConfig({}, board_).value();
  const Limits& limits = config.tenants.everyone.limits;
  for (const Limit& limit : {limits.mapped_memory, limits.model_memory, limits.working_memory}) {
    EXPECT_EQ(limit.value, 512 << 20) << limit.key;
  }
  EXPECT_EQ(limits.fds.value, 2048);
  EXPECT_EQ(config.tenants.total_fds.value, 3072);
  EXPECT_EQ(config.tenants.realtime.group, "nnmux-realtime");
}

TEST_F(File, OnlyADaemonStartedByHandTrustsItsOwnUser) {
  EXPECT_FALSE(Load("")->tenants.realtime.own_user);
  EXPECT_TRUE(Load("", {.socket = folder_ / "s"})->tenants.realtime.own_user);
  EXPECT_FALSE(Load("socket = 's'\nrealtime.own_user = false")->tenants.realtime.own_user);
  EXPECT_FALSE(IsInFolderOf(kSystemSocket, kSystemAdminSocket));
}

TEST_F(File, FlagsOverrideIt) {
  const std::string text = "socket = 'a'\nadmin_socket = 'b'\ncpu.threads = 3\nmodels.folder = 'c'";
  const Config config =
      Load(text, {.socket = "x", .admin_socket = "y", .threads = 5, .models = "z"}).value();
  EXPECT_EQ(config.socket + config.admin_socket + config.models.folder, "xyz");
  EXPECT_EQ(config.cpu.threads, 5);
  folder_.Write("c/model", "");
  EXPECT_EQ(Load(text)->socket, folder_ / "a");
  EXPECT_EQ(Load(text)->models.folder, folder_ / "c");
}

TEST_F(File, TheExampleIsValidWithAndWithoutItsCommentedKeys) {
  const std::string example = SourceFile("examples/nnmux.toml");
  const Config config = Load(example).value();
  const TenantSocket& camera = config.tenants.sockets.at("camera");
  EXPECT_EQ(camera.access, (SocketAccess{0660, 44}));
  EXPECT_EQ(camera.rules.highest_priority, Priority::kRealtime);
  EXPECT_THAT(camera.rules.models, ElementsAre("face-*", "person"));
  EXPECT_EQ(camera.rules.limits.mapped_memory.value, 128 << 20);
  EXPECT_EQ(camera.rules.limits.mapped_memory.key, "tenants.camera.limits.mapped_memory");
  EXPECT_EQ(camera.rules.limits.calls.key, "limits.calls");
  EXPECT_EQ(config.tenants.users.at(1001).priority, Priority::kBackground);

  std::string whole;
  for (const absl::string_view line : absl::StrSplit(example, '\n')) {
    whole += Cat(line.size() > 1 && line[0] == '#' && line[1] != ' ' ? line.substr(1) : line, "\n");
  }
  folder_.Write("shapes/model", "");
  folder_.Write("plugins/plugin", "");
  const Config full = Load(whole).value();
  EXPECT_THAT(full.cpu.cores, ElementsAre(0));
  EXPECT_EQ(full.tenants.realtime.gid, 0);
  EXPECT_EQ(full.metrics.listen, "127.0.0.1:9464");
}

TEST_F(File, MayComeFromWindows) {
  const auto windows = [](const std::string& text) {
    return "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}});
  };
  const Config config = Load(windows(SourceFile("examples/nnmux.toml"))).value();
  EXPECT_EQ(config.models.idle_timeout, 10min);
  EXPECT_EQ(config.models.memory_budget, 1 << 30);
  EXPECT_THAT(Load(windows("\n\nx = 1\n")).status().ToString(), HasSubstr("nnmux.toml:3: "));
}

// A table's error for an unknown key lists all that it knows.
TEST_F(File, EveryKeyIsDocumented) {
  const std::string page = SourceFile("docs/configuration.md");
  for (const char* table :
       {"", "cpu.", "realtime.", "models.", "metrics.", "limits.", "users.0.", "tenants.a.",
        "remote.", "remote.anonymous.", "workers.", "cache.", "backends.a."}) {
    const std::string message(Load(Cat(table, "x = 1")).status().message());
    const std::vector<std::string> parts = absl::StrSplit(message, "expected one of ");
    ASSERT_EQ(parts.size(), 2) << message;
    for (const absl::string_view key : absl::StrSplit(parts[1], ", ")) {
      EXPECT_THAT(page, ::testing::ContainsRegex(Cat("`\\[?", key, "(`|]|\\.NAME)"))) << table;
    }
  }
}

TEST_F(File, ACeilingAloneLowersTheDefaultClassAndAClassAloneIsTheCeiling) {
  const auto users = Load(
                         "users.1.highest_priority = 'background'\n"
                         "users.2.highest_priority = 'realtime'\n"
                         "users.3.priority = 'background'\n"
                         "users.root.limits.calls = 1")
                         ->tenants.users;
  EXPECT_EQ(users.at(1).priority, Priority::kBackground);
  EXPECT_EQ(users.at(2).priority, Priority::kNormal);
  EXPECT_EQ(users.at(3).highest_priority, Priority::kBackground);
  EXPECT_EQ(users.at(0).highest_priority, std::nullopt);
}

TEST_F(File, EachMistakeHasItsLineAndWhatWasExpected) {
  const std::pair<std::string, const char*> cases[] = {
      {"[cpu]\n\nthread = 2", "3: unknown key 'cpu.thread'; expected one of threads, cores"},
      {"\n[limit]", "2: unknown key 'limit'"},
      {"workers.sandbox = 'off'", "1: workers.sandbox is 'off'; expected \"auto\""},
      {"backends.a.run_timeout = 0", "1: backends.a.run_timeout is 0; expected more than 0"},
      {"backends.a.paths = ['lib']",
       "1: backends.a.paths is [ 'lib' ]; expected a list of absolute"},
      {"backends.a.settings.b = 1", "1: backends.a.settings.b is 1; expected text"},
      {"[cpu]\nsocket = 'a'", "2: unknown key 'cpu.socket'"},
      {"[tenants.a]\nsockte = 'a'", "2: unknown key 'tenants.a.sockte'"},
      {"[users.0.limits]\nfd = 1", "2: unknown key 'users.0.limits.fd'"},
      {"\ncpu = 4", "2: cpu is 4; expected a table: [cpu]"},
      {"[[tenants]]\nname = 'a'", "1: tenants is "},
      {"cpu.threads = 65", "1: cpu.threads is 65; expected a whole number from 0 to 64"},
      {"cpu.threads = '2'", "1: cpu.threads is '2'; expected a whole number"},
      {"cpu.cores = '2-4'", "1: cpu.cores is '2-4'; expected cores that the daemon may use: 0,1"},
      {"cpu.cores = 'big'", "1: cpu.cores is 'big'; expected cores such as"},
      {"cpu.cores = 2", "1: cpu.cores is 2; expected a list"},
      {"cpu.lock_memory = 'yes'", "1: cpu.lock_memory is 'yes'; expected true or false"},
      {"models.idle_timeout = 600", "1: models.idle_timeout is 600; expected a duration"},
      {"models.folder = 'absent'", "1: models.folder is 'absent'; expected a folder"},
      {"socket = '~/s'", "1: socket is '~/s'; expected a path"},
      {R"(socket = "a\u0000b")", "1: socket is "},
      {"metrics.listen = '9464'", "1: metrics.listen is '9464'; expected HOST:PORT"},
      {"limits.model_memory = 'lots'", "1: limits.model_memory is 'lots'; expected a size"},
      {"limits.model_memory = 0", "1: limits.model_memory is 0; expected a size above 0"},
      {"limits.fds = 0\nlimits.connections = 0", "1: limits.fds is 0"},
      {"realtime.group = 'no such'", "1: realtime.group is 'no such'; expected the name"},
      {"\n[users.'no such']", "2: users.no such is a table; expected it to be named after a user"},
      {"[users.0]\n[users.root]", "2: users.root is a table; expected one for each user"},
      {"users.0.priority = 'high'", "1: users.0.priority is 'high'; expected \"realtime\""},
      {"[users.0]\npriority = 'realtime'\nhighest_priority = 'normal'", "2: users.0.priority is"},
      {"\n[tenants.a]", "2: tenants.a.socket is missing; expected the path"},
      {"tenants.admin.socket = 'a'", "1: tenants.admin is a table; expected a name"},
      {"tenants.'uid:0'.socket = 'a'", "1: tenants.uid:0 is a table; expected a name"},
      {"socket = 'a'\ntenants.a.socket = './a'", "2: tenants.a.socket is './a'; expected"},
      {"[tenants.a]\nsocket = 'a'\nmode = 440", "3: tenants.a.mode is 440; expected permissions"},
      {"[tenants.a]\nsocket = 'a'\nmode = '0698'", "3: tenants.a.mode is '0698'"},
      {"\nmodels.memory_budget = 512 MiB", "2: not TOML"},
      {"a = 1\na = 2", "2: not TOML"},
      {"a = " + std::string(100'000, '['), "1: not TOML"},
      {absl::StrReplaceAll(std::string(100'000, 'a'), {{"a", "a."}}) + "a = 1", "1: the line has"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(Load(text).status().ToString(), HasSubstr(Cat("nnmux.toml:", expected)));
  }
}

TEST_F(File, MustBeOne) {
  const auto load = [&](const std::string& path) {
    return LoadConfig({.config = path}, board_).status().ToString();
  };
  EXPECT_THAT(load(folder_ / "absent"), HasSubstr("absent: No such file"));
  EXPECT_THAT(load(folder_.path()), HasSubstr("Is a directory"));
  EXPECT_THAT(load(folder_.Write("huge", std::string(2 << 20, ' '))), HasSubstr("larger than"));
}

}  // namespace
}  // namespace nnmux::testing
