// What an operator costs in a plugin beyond the same one built in, back to back through the client.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "nnmux/nnmux.hpp"
#include "tests/daemon/test_daemon.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using Clock = std::chrono::steady_clock;

// The two models take turns, so that both meet the same machine.
constexpr int kRounds = 5;
constexpr int kCallsInRound = 500;

// `chain` names operators. In the built-in model each of the plugin's is Neg.
std::string ChainModel(const std::string& chain, int64_t count, bool is_built_in) {
  std::string graph = OnnxInput("v0", ElementType::kFloat32, Cat(count));
  int made = 0;
  for (const std::string& op : std::vector<std::string>(absl::StrSplit(chain, ' '))) {
    const bool is_plugins = op.starts_with("Negate");
    graph += OnnxNode(is_plugins && is_built_in ? "Neg" : op, {Cat("v", made)},
                      {Cat("v", made + 1)}, is_plugins && !is_built_in ? "domain: 'bench'" : "");
    ++made;
  }
  graph += OnnxOutput(Cat("v", made), ElementType::kFloat32);
  return OnnxModel(graph, 21, "opset_import { domain: 'bench' version: 1 }");
}

class Contestant {
 public:
  Contestant(const Client& client, const std::string& model, int64_t count, nnmux_priority priority)
      : input_(client.CreateBuffer(count * sizeof(float))),
        output_(client.CreateBuffer(count * sizeof(float))),
        binding_(client.LoadBytes(model.data(), model.size(), {.device = "cpu"})
                     .Bind({Region(input_, {count})}, {Region(output_)}, {.priority = priority})) {}

  void RunRound() {
    for (int call = -kCallsInRound / 10; call < kCallsInRound; ++call) {
      const Clock::time_point start = Clock::now();
      binding_.Run();
      const std::chrono::duration<double, std::micro> taken = Clock::now() - start;
      if (call >= 0) microseconds_.push_back(taken.count());
    }
  }

  double Median() {
    std::ranges::sort(microseconds_);
    return microseconds_[microseconds_.size() / 2];
  }

 private:
  const api::Buffer input_;
  const api::Buffer output_;
  const Binding binding_;
  std::vector<double> microseconds_;
};

void Compare(const Client& client, const std::string& chain, int64_t count,
             nnmux_priority priority = NNMUX_NORMAL) {
  Contestant built_in(client, ChainModel(chain, count, true), count, priority);
  Contestant plugin(client, ChainModel(chain, count, false), count, priority);
  for (int round = 0; round < kRounds; ++round) {
    built_in.RunRound();
    plugin.RunRound();
  }
  std::printf("  %-40s %7zu %9.1f %9.1f %9.1f\n",
              Cat(chain, priority == NNMUX_REALTIME ? ", realtime" : "").c_str(),
              count * sizeof(float), built_in.Median(), plugin.Median(),
              plugin.Median() - built_in.Median());
}

void Run() {
  const TempFolder plugins;
  std::filesystem::copy_file(NNMUX_NEGATE_PLUGIN, plugins / "negate.so");
  std::filesystem::permissions(plugins / "negate.so", std::filesystem::perms::owner_all);
  for (const char* threads : {"1", "2"}) {
    TestDaemon daemon({"--threads", threads, "--ops", plugins.path()});
    const Client client(daemon.socket());
    std::printf("nnmuxd --threads %-25s %7s %9s %9s %9s\n", Cat(threads, "; median us").c_str(),
                "bytes", "built in", "plugin", "more");
    for (const char* chain : {"Negate", "Abs Negate Abs", "Abs Negate Negate Abs",
                              "Abs Negate Negate Negate Negate Abs", "Abs Negate Abs Negate Abs"}) {
      Compare(client, chain, 256);
    }
    for (const char* chain : {"Abs Negate Abs", "Abs NegateCopy Abs"})
      Compare(client, chain, 16384);
    for (const char* chain : {"Negate", "Abs Negate Abs"})
      Compare(client, chain, 256, NNMUX_REALTIME);
  }
}

}  // namespace
}  // namespace nnmux::testing

int main() try { nnmux::testing::Run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "plugin_calls: %s\n", error.what());
  return 1;
}
