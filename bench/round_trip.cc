// What a call through the daemon costs, beside a bare futex round trip in the same run.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "nnmux/nnmux.hpp"
#include "tests/daemon/test_daemon.h"
#include "tests/daemon/test_models.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int kFastCalls = 20'000;
constexpr int kSlowCalls = 300;
constexpr int kRounds = 10;
// Long enough for every thread to stop spinning, and its core to go idle.
constexpr auto kPause = 3ms;
constexpr auto kIdleTime = 3s;

// A child process that answers each futex wake with one of its own.
class FutexEcho {
 public:
  FutexEcho()
      : turn_(*static_cast<std::atomic<uint32_t>*>(
            mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))),
        child_(fork()) {
    if (child_ < 0) throw std::runtime_error("cannot fork");
    if (child_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) {
      Await(kChild);
      Pass(kParent);
    }
  }
  ~FutexEcho() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  void Call() {
    Pass(kChild);
    Await(kParent);
  }

 private:
  enum Turn : uint32_t { kParent, kChild };

  void Pass(Turn turn) {
    turn_ = turn;
    syscall(SYS_futex, &turn_, FUTEX_WAKE, 1);
  }
  void Await(Turn turn) {
    while (turn_ != turn) syscall(SYS_futex, &turn_, FUTEX_WAIT, 1 - turn, nullptr);
  }

  std::atomic<uint32_t>& turn_;
  const pid_t child_;
};

class Samples {
 public:
  void Add(double microseconds) { values_.push_back(microseconds); }

  template <typename Call>
  double Time(Call call) {
    const Clock::time_point start = Clock::now();
    call();
    Add(Microseconds(Clock::now() - start).count());
    return values_.back();
  }

  double Quantile(double fraction) {
    std::sort(values_.begin(), values_.end());
    return values_[static_cast<size_t>(fraction * static_cast<double>(values_.size() - 1))];
  }

  void Print(const std::string& what) {
    std::printf("  %-52s %9.2f %9.2f\n", what.c_str(), Quantile(0.5), Quantile(0.99));
  }

 private:
  std::vector<double> values_;
};

template <typename Call>
void BackToBack(const std::string& what, int calls, Call call) {
  for (int warm_up = 0; warm_up < calls / 10; ++warm_up) call();
  Samples samples;
  for (int index = 0; index < calls; ++index) samples.Time(call);
  samples.Print(what);
}

Binding BindTo(const Client& client, const api::Model& model, const Dims& shape, size_t bytes) {
  const api::Buffer input = client.CreateBuffer(bytes);
  const api::Buffer output = client.CreateBuffer(bytes);
  return model.Bind({Region(input, shape)}, {Region(output)});
}

api::Model Load(const Client& client, const std::string& bytes, const std::string& device = "cpu") {
  return client.LoadBytes(bytes.data(), bytes.size(), {.device = device});
}

void MeasureTrivialModel(const Client& client, FutexEcho& echo) {
  const api::Model model = Load(client, ReluModel());
  const Binding small = BindTo(client, model, {1}, 4096);
  const Binding large = BindTo(client, model, {1}, size_t{256} << 20);
  const std::vector<float> value = {1};
  const std::vector<api::TensorView> inputs = {api::TensorView::Of(value, {1})};

  BackToBack("back to back: nnmux_run, 4 KiB buffers", kFastCalls, [&] { small.Run(); });
  BackToBack("back to back: nnmux_run, 256 MiB buffers", kFastCalls, [&] { large.Run(); });
  BackToBack("back to back: nnmux_infer", kFastCalls, [&] { model.Infer(inputs); });
  BackToBack("back to back: nnmux_submit and nnmux_wait", kFastCalls, [&] {
    small.Submit();
    small.Wait();
  });
  BackToBack("back to back: nnmux_infer_inline (gRPC)", kSlowCalls,
             [&] { model.InferInline(inputs); });
  BackToBack("back to back: bare futex", kFastCalls, [&] { echo.Call(); });

  Samples ring;
  Samples futex;
  for (int index = 0; index < kSlowCalls; ++index) {
    std::this_thread::sleep_for(kPause);
    ring.Time([&] { small.Run(); });
    std::this_thread::sleep_for(kPause);
    futex.Time([&] { echo.Call(); });
  }
  ring.Print("both asleep: nnmux_run");
  futex.Print("both asleep: bare futex");
  std::printf("  %-52s %8.2fx\n", "both asleep: nnmux_run / bare futex",
              ring.Quantile(0.5) / futex.Quantile(0.5));
}

// What the client waits for beyond the computation, where spinning could get in its way.
void MeasureMatrixProducts(const Client& client) {
  constexpr int64_t kWidth = 256;
  const api::Model model = Load(client, MatMulModel(kWidth));
  for (const int64_t rows : {128, 1024, 8192}) {
    const Binding binding = BindTo(client, model, {rows, kWidth}, rows * kWidth * sizeof(float));
    Samples calls;
    Samples overheads;
    for (int index = 0; index < kSlowCalls; ++index) {
      const double call = calls.Time([&] { binding.Run(); });
      const nnmux_times times = binding.times();
      overheads.Add(call - static_cast<double>(times.finished_ns - times.started_ns) / 1e3);
    }
    calls.Print("MatMul of " + std::to_string(rows) + " rows: whole call");
    overheads.Print("  of which outside the model");
  }
}

// The model reads one element of its input, so that only the crossing could depend on the size.
void MeasureWorker(const Client& client, FutexEcho& echo) {
  const api::Model here = Load(client, FirstElementModel());
  const api::Model there = Load(client, FirstElementModel(), "cpu-worker");
  for (const int64_t count : {int64_t{1}, int64_t{16} << 20}) {
    const Binding bindings[] = {BindTo(client, here, {count}, count * sizeof(float)),
                                BindTo(client, there, {count}, count * sizeof(float))};
    for (const bool asleep : {false, true}) {
      Samples samples[3];
      const auto time = [&](int which, const std::function<void()>& call) {
        for (int index = 0; index < (asleep ? 1 : kFastCalls / kRounds); ++index) {
          if (asleep) std::this_thread::sleep_for(kPause);
          samples[which].Time(call);
        }
      };
      for (int round = 0; round < (asleep ? kSlowCalls : kRounds); ++round) {
        time(0, [&] { bindings[0].Run(); });
        time(1, [&] { bindings[1].Run(); });
        time(2, [&] { echo.Call(); });
      }
      const std::string what = std::string(asleep ? "all asleep" : "back to back") +
                               (count == 1 ? ", 4 bytes: " : ", 64 MiB: ");
      samples[1].Print(what + "nnmux_run in a worker");
      std::printf("  %-52s %8.2fx\n", "  more than on the CPU, in futex round trips",
                  (samples[1].Quantile(0.5) - samples[0].Quantile(0.5)) / samples[2].Quantile(0.5));
    }
  }
}

void MeasureIdle(Process& daemon) {
  std::this_thread::sleep_for(500ms);
  const auto before = daemon.CpuTime();
  std::this_thread::sleep_for(kIdleTime);
  std::printf("  idle, one client connected: %.0f us of CPU a second, %.1f MiB resident\n",
              Microseconds(daemon.CpuTime() - before).count() / kIdleTime.count(),
              static_cast<double>(daemon.ResidentBytes()) / (1 << 20));
}

void Run() {
  FutexEcho echo;
  for (const char* threads : {"1", "2"}) {
    TestDaemon daemon({"--threads", threads});
    const Client client(daemon.socket());
    std::printf("nnmuxd --threads %-37s %9s %9s\n", threads, "p50 us", "p99 us");
    MeasureTrivialModel(client, echo);
    MeasureMatrixProducts(client);
    MeasureIdle(daemon.process());
    MeasureWorker(client, echo);
  }
}

}  // namespace
}  // namespace nnmux::testing

int main() try { nnmux::testing::Run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "round_trip: %s\n", error.what());
  return 1;
}
