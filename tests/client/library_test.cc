// The library as a library: its symbols, addresses, arguments, and behaviour across fork().
#include <sys/wait.h>

#include <sstream>

#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

using Library = DaemonTest;

TEST(LibraryFile, ExportsOnlyItsApiUnderAVersionedName) {
  Process symbols({"nm", "--dynamic", "--defined-only", "--just-symbols", NNMUX_LIBRARY});
  ASSERT_EQ(symbols.Wait(), 0) << symbols.Output();
  EXPECT_THAT(symbols.Output(), HasSubstr("nnmux_connect\n"));
  std::istringstream names(symbols.Output());
  for (std::string name; names >> name;) EXPECT_TRUE(name.starts_with("nnmux_")) << name;

  Process headers({"readelf", "--dynamic", NNMUX_LIBRARY});
  ASSERT_EQ(headers.Wait(), 0) << headers.Output();
  EXPECT_THAT(headers.Output(), HasSubstr("[libnnmux.so.0]"));
}

TEST(Connecting, NamesThePathWhereNoDaemonIs) {
  const TempFolder folder;
  for (const std::string& path :
       {folder / "absent", folder.Write("file", ""), folder / std::string(200, 'x')}) {
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, path, [&] { Client client(path); }));
  }
}

TEST_F(Library, FindsTheDaemonThroughTheEnvironment) {
  setenv("NNMUX_ADDRESS", daemon_.socket().c_str(), 1);
  EXPECT_EQ(NumberAt(Client().Status(), "/pid"), daemon_.process().pid());
  unsetenv("NNMUX_ADDRESS");
}

TEST_F(Library, NeedsOnlyTheSocketUnderAnyName) {
  std::filesystem::create_hard_link(daemon_.socket(), folder_ / "elsewhere");
  const Counter counter(Client(folder_ / "elsewhere"), 2);
  counter.binding.Run();
  EXPECT_EQ(counter.total(), 2);
}

TEST_F(Library, RefusesNullArguments) {
  nnmux_model* model = nullptr;
  EXPECT_EQ(nnmux_load_file(client_.get(), nullptr, nullptr, &model), NNMUX_INVALID_ARGUMENT);
  EXPECT_STREQ(nnmux_last_error(), "path is null");
  EXPECT_EQ(nnmux_load_bytes(client_.get(), nullptr, 5, nullptr, &model), NNMUX_INVALID_ARGUMENT);
  EXPECT_EQ(nnmux_buffer_create(client_.get(), 1, nullptr), NNMUX_INVALID_ARGUMENT);
  EXPECT_EQ(nnmux_run(nullptr), NNMUX_INVALID_ARGUMENT);
  nnmux_result* result = nullptr;
  EXPECT_EQ(nnmux_infer(Load(client_, ReluModel()).get(), nullptr, 1, &result),
            NNMUX_INVALID_ARGUMENT);
  nnmux_unload(nullptr);
}

TEST_F(Library, RefusesBrokenFramesStridesAndAccesses) {
  const api::Model model = Load(client_, ReluModel());
  const api::Buffer buffer = client_.CreateBuffer(64);
  const auto refuses = [&](const std::string& text,
                           const std::function<void(api::TensorView&)>& harm) {
    api::TensorView input = {.shape = {2}, .data = buffer.data(), .size = 8};
    harm(input);
    return Fails(NNMUX_INVALID_ARGUMENT, text, [&] { model.Infer({input}); });
  };
  EXPECT_TRUE(refuses("2 strides, expected its rank", [](auto& x) { x.strides = {4, 4}; }));
  EXPECT_TRUE(refuses("needs 12 bytes", [](auto& x) { x.strides = {8}; }));
  EXPECT_TRUE(refuses("frames[0].struct_size", [](auto& x) { x.frame.emplace().struct_size = 0; }));
  EXPECT_TRUE(
      refuses("frames[0].pad.count is 5", [](auto& x) { x.frame.emplace().pad.count = 5; }));
  EXPECT_TRUE(refuses("only nnmux_bind",
                      [&](auto& x) { x.frame.emplace().planes[1].buffer = buffer.get(); }));

  const api::Binding binding = model.Bind({Region(buffer, 0, 4, {1})}, {Region(buffer, 4, 4)});
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "not a frame", [&] { binding.mapping(0); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "fence", [&] { binding.RunWith({.fence = 9999}); }));
  EXPECT_TRUE(
      Fails(NNMUX_INVALID_ARGUMENT, "access is 0", [&] { const BufferAccess none(buffer, 0); }));
  binding.Run();
}

TEST_F(Library, TakesOptionsFromOlderAndNewerCallers) {
  struct {
    nnmux_load_options known;
    int64_t future;
  } options = {{0, "cpu", nullptr}, 0};
  const std::string bytes = ReluModel();
  const auto load = [&](size_t size) {
    options.known.struct_size = size;
    nnmux_model* model = nullptr;
    const nnmux_code code =
        nnmux_load_bytes(client_.get(), bytes.data(), bytes.size(), &options.known, &model);
    nnmux_unload(model);
    return code;
  };
  EXPECT_EQ(load(0), NNMUX_INVALID_ARGUMENT);
  EXPECT_EQ(load(sizeof options), NNMUX_OK);
  options.future = 1;
  EXPECT_EQ(load(sizeof options), NNMUX_UNSUPPORTED);
  options.known.device = "unread";
  EXPECT_EQ(load(sizeof(size_t)), NNMUX_OK);
}

TEST_F(Library, FailsInAForkedChildAndLeavesTheParentAlone) {
  auto client = std::make_unique<Client>(daemon_.socket());
  auto counter = std::make_unique<Counter>(*client, 4);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused =
        Fails(NNMUX_FAILED_PRECONDITION, "fork", [&] { counter->binding.Run(); }) &&
        Fails(NNMUX_FAILED_PRECONDITION, "fork", [&] { client->Status(); }) &&
        Fails(NNMUX_FAILED_PRECONDITION, "fork", [&] { Client another(daemon_.socket()); });
    counter.reset();
    client.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  counter->binding.Run();
  EXPECT_EQ(counter->total(), 4);
  EXPECT_EQ(NumberAt(client->Status(), "/bindings"), 1);
}

TEST_F(Library, LeaksNoFds) {
  const auto count_fds = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = count_fds();
  for (int round = 0; round < 20; ++round) {
    const Counter counter(Client(daemon_.socket()), 1);
    counter.binding.Submit();
  }
  EXPECT_TRUE(Eventually([&] { return count_fds() <= before; })) << count_fds() - before;
}

}  // namespace
}  // namespace nnmux::testing
