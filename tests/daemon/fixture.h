// What tests share that talk to a real daemon through the library.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "nnmux/nnmux.hpp"
#include "tests/daemon/test_daemon.h"
#include "tests/daemon/test_models.h"

namespace nnmux::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Floats = std::vector<float>;

// Whether `call` throws an Error with this code, and this text in its message.
::testing::AssertionResult Fails(nnmux_code code, const std::string& text,
                                 const std::function<void()>& call);

// The value at a JSON pointer, such as "/models/0/clients": an array's length, or the number.
double NumberAt(const std::string& json, const std::string& pointer);

// Lets other users reach `file`.
void OpenFolderToAll(const std::string& file);

api::Model Load(const Client& client, const std::string& bytes, const LoadOptions& options = {});

// CountingModel(), bound, with a run as long as one likes.
struct Counter {
  static constexpr int64_t kEndless = INT64_MAX;

  Counter(const Client& client, int64_t trips, const CallOptions& options = {},
          const std::string& device = "");
  float total() const { return *output.data<float>(); }

  api::Buffer input;
  api::Buffer output;
  api::Binding binding;
};

// A daemon and a client. After each test, that client must still get right answers, and the daemon
// must be back to the fds and mappings that it began with, and exit cleanly.
class DaemonTest : public ::testing::Test {
 protected:
  explicit DaemonTest(std::vector<std::string> flags = {"--threads", "2"});
  void TearDown() override;

  double Status(const std::string& pointer) const { return NumberAt(client_.Status(), pointer); }
  // Runs tests/daemon/c_client.c.
  std::unique_ptr<Process> StartClient(const std::string& action, const std::string& uid = "");

  TempFolder folder_;
  TestDaemon daemon_;
  const Client client_{daemon_.socket()};

 private:
  std::string Holdings();

  const std::string counting_model_ = folder_.Write("counting.onnx", CountingModel());
  std::string baseline_;
};

}  // namespace nnmux::testing
