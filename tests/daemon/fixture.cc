#include "tests/daemon/fixture.h"

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/status.h"

namespace nnmux::testing {

::testing::AssertionResult Fails(nnmux_code code, const std::string& text,
                                 const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "code " << error.code() << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it succeeded";
}

double NumberAt(const std::string& json, const std::string& pointer) {
  const nlohmann::json value =
      nlohmann::json::parse(json).at(nlohmann::json::json_pointer(pointer));
  return value.is_array() ? static_cast<double>(value.size()) : value.get<double>();
}

void OpenFolderToAll(const std::string& file) {
  std::filesystem::permissions(std::filesystem::path(file).parent_path(),
                               static_cast<std::filesystem::perms>(0755));
}

api::Model Load(const Client& client, const std::string& bytes, const LoadOptions& options) {
  return client.LoadBytes(bytes.data(), bytes.size(), options);
}

Counter::Counter(const Client& client, int64_t trips, const CallOptions& options,
                 const std::string& device)
    : input(client.CreateBuffer(sizeof trips)),
      output(client.CreateBuffer(sizeof(float))),
      binding(Load(client, CountingModel(), {device})
                  .Bind({Region(input)}, {Region(output)}, options)) {
  *input.data<int64_t>() = trips;
}

DaemonTest::DaemonTest(std::vector<std::string> flags) : daemon_(std::move(flags)) {
  // The event loop, on the daemon's main thread, has closed the handshake's fds once it sleeps
  // again, and for longer than it might on a lock.
  client_.Status();
  EXPECT_TRUE(Eventually([&] {
    baseline_ = Holdings();
    usleep(20'000);
    std::string line;
    std::getline(std::ifstream(Cat("/proc/", daemon_.process().pid(), "/stat")), line);
    return line.find(") S ") != std::string::npos && Holdings() == baseline_;
  }));
}

std::string DaemonTest::Holdings() {
  return Cat(daemon_.process().CountFds(), " fds, ", daemon_.process().CountMappings("memfd:nnmux"),
             " mappings");
}

void DaemonTest::TearDown() {
  ASSERT_TRUE(daemon_.process().IsRunning()) << daemon_.process().Output();
  {
    const Counter counter(client_, 3);
    counter.binding.Run();
    EXPECT_EQ(counter.total(), 3);
  }
  EXPECT_TRUE(Eventually([&] { return Holdings() == baseline_; }))
      << Holdings() << ", but at first " << baseline_;
  daemon_.process().Signal(SIGTERM);
  EXPECT_EQ(daemon_.process().Wait(), 0);
  EXPECT_THAT(daemon_.process().Output(), Not(HasSubstr("without waiting")));
}

std::unique_ptr<Process> DaemonTest::StartClient(const std::string& action,
                                                 const std::string& uid) {
  std::vector<std::string> command = {NNMUX_C_CLIENT, daemon_.socket(), counting_model_, action};
  if (!uid.empty()) {
    command.push_back(uid);
    for (const std::string& file : {daemon_.socket(), counting_model_}) {
      OpenFolderToAll(file);
    }
  }
  return std::make_unique<Process>(command);
}

}  // namespace nnmux::testing
