// Times the OpenCL backend's convolutions and matrix products beside CLBlast's, on one queue.
//
//   opencl_products [SETTING=VALUE]... MODEL...
//
// It takes each distinct shape of the models, with 1 for each dynamic dimension. Both sides run
// back to back on data that is on the device, and are timed on the host. Ours include their bias
// and activation. CLBlast gets the faster of GEMM and CONVGEMM where both apply, and has neither
// for groups or uneven padding, which are left out.
#include "backends/opencl/api.h"  // First, as it sets the headers' version.
// clang-format off
#include <clblast_c.h>
// clang-format on

#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>

#include "backends/opencl/make_schedule.h"
#include "backends/opencl/rewrite.h"
#include "backends/opencl/workspace.h"
#include "exec/spinner.h"
#include "graph/import/import.h"
#include "graph/ops/dense_fused.h"

namespace nnmux::opencl {
namespace {

constexpr int kTurns = 3;
constexpr int64_t kLeastTurnNanoseconds = 20'000'000;
// Long enough for every shape to be tuned.
constexpr int64_t kTuningNanoseconds = 600'000'000'000;

using Call = std::function<bool()>;

struct Bench {
  cl_command_queue queue() const { return device.queues[Priority::kNormal].get(); }

  // The least over some turns, each of enough calls to hide the wait at its end.
  absl::StatusOr<double> Microseconds(const Call& call) const {
    double least = INFINITY;
    for (int turn = -1, calls = 1; turn < kTurns;) {
      const int64_t start = SteadyNanoseconds();
      for (int count = 0; count < calls; ++count) {
        if (!call()) return absl::InternalError("a launch failed");
      }
      NNMUX_RETURN_IF_ERROR(Checked(device.cl.Finish(queue()), "timing"));
      const int64_t elapsed = SteadyNanoseconds() - start;
      if (turn >= 0 && elapsed < kLeastTurnNanoseconds) {
        calls *= 2;
      } else if (turn++ >= 0) {
        least = std::min(least, 1e-3 * static_cast<double>(elapsed) / calls);
      }
    }
    return least;
  }

  absl::StatusOr<Memory> Zeros(size_t bytes) const {
    NNMUX_ASSIGN_OR_RETURN(Memory memory, device.Allocate(bytes));
    NNMUX_RETURN_IF_ERROR(Clear(memory.get(), bytes));
    return memory;
  }
  absl::Status Clear(cl_mem memory, size_t bytes) const {
    const float zero = 0;
    return Checked(device.cl.EnqueueFillBuffer(queue(), memory, &zero, sizeof(zero), 0, bytes, 0,
                                               nullptr, nullptr),
                   "clearing memory");
  }

  Settings settings;
  Device device;
};

// What CLBlast can do for a node, on buffers of the sizes of its operands.
struct Peer {
  std::string shape;
  double multiplications = 0;
  std::vector<Call> calls;
};

Call Gemm(cl_command_queue queue, size_t batch, size_t m, size_t k, size_t n, cl_mem a, cl_mem b,
          cl_mem c) {
  return [=]() mutable {
    constexpr CLBlastLayout kRows = CLBlastLayoutRowMajor;
    constexpr CLBlastTranspose kNo = CLBlastTransposeNo;
    return CLBlastSuccess == (batch == 1 ? CLBlastSgemm(kRows, kNo, kNo, m, n, k, 1, a, 0, k, b, 0,
                                                        n, 0, c, 0, n, &queue, nullptr)
                                         : CLBlastSgemmStridedBatched(
                                               kRows, kNo, kNo, m, n, k, 1, a, 0, k, m * k, b, 0, n,
                                               k * n, 0, c, 0, n, m * n, batch, &queue, nullptr));
  };
}

Peer PeerOf(const Node& node, cl_command_queue queue, cl_mem left, cl_mem right, cl_mem output) {
  if (node.op == kFusedMatMul) {
    MatMulGeometry p = ResolveFusedMatMul(node).value();
    const int64_t batch = ElementCount(p.right_batch);
    if (batch == 1) p.rows *= ElementCount(p.batch);
    if (batch > 1 && p.left_batch != p.right_batch) return {};
    return {Cat(batch, " x [", p.rows, ",", p.depth, "] [", p.depth, ",", p.columns, "]"),
            static_cast<double>(batch * p.rows * p.depth * p.columns),
            {Gemm(queue, batch, p.rows, p.depth, p.columns, left, right, output)}};
  }
  const ConvGeometry c = ResolveFusedConv(node).value();
  const WindowAxis y = c.window.size() == 2 ? c.window[0] : WindowAxis{};
  const WindowAxis x = c.window.back();
  if (c.groups != 1 || y.pad_begin != y.pad_end || x.pad_begin != x.pad_end) return {};
  Peer peer{
      Cat(y.input, "x", x.input, ", ", c.input_channels, " to ", c.output_channels, ", ", y.kernel,
          "x", x.kernel, "/", x.stride, x.dilation > 1 ? Cat(" d", x.dilation) : ""),
      static_cast<double>(node.output()->count() * c.input_channels * c.taps())};
  peer.calls.emplace_back([=]() mutable {
    return CLBlastSuccess == CLBlastSconvgemm(CLBlastKernelModeCrossCorrelation, c.input_channels,
                                              y.input, x.input, y.kernel, x.kernel, y.pad_begin,
                                              x.pad_begin, y.stride, x.stride, y.dilation,
                                              x.dilation, c.output_channels, c.batch, left, 0,
                                              right, 0, output, 0, &queue, nullptr);
  });
  if (c.taps() == 1 && c.input_pixels() == c.output_pixels()) {
    peer.calls.push_back(Gemm(queue, 1, c.batch * c.input_pixels(), c.input_channels,
                              c.output_channels, left, right, output));
  }
  return peer;
}

absl::StatusOr<Graph> Load(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return ErrnoStatus(path);
  std::ostringstream stream;
  stream << file.rdbuf();
  const std::string bytes = std::move(stream).str();
  NNMUX_ASSIGN_OR_RETURN(Model model, ImportModel(std::as_bytes(std::span(bytes)), nullptr));
  for (size_t index = 0; index < model.inputs.size(); ++index) {
    const std::optional<std::vector<Dimension>>& dimensions = model.inputs[index].dimensions;
    if (!dimensions) continue;
    Shape& shape = model.graph.inputs()[index]->shape.emplace();
    for (const Dimension& dimension : *dimensions)
      shape.push_back(dimension.extent == Dimension::kDynamic ? 1 : dimension.extent);
  }
  NNMUX_RETURN_IF_ERROR(Rewrite(model.graph));
  return std::move(model.graph);
}

// Returns how many times as fast as CLBlast it is, or nothing for a shape that is left out.
absl::StatusOr<std::optional<double>> Compare(const Bench& bench, Tuner& tuner, const Graph& graph,
                                              Node* node, std::set<std::string>& seen) {
  NNMUX_ASSIGN_OR_RETURN(const Memory left, bench.Zeros(node->inputs[0]->byte_size()));
  NNMUX_ASSIGN_OR_RETURN(const Memory right, bench.Zeros(node->inputs[1]->byte_size()));
  NNMUX_ASSIGN_OR_RETURN(const Memory output, bench.Zeros(node->output()->byte_size()));
  const Peer peer = PeerOf(*node, bench.queue(), left.get(), right.get(), output.get());
  if (peer.calls.empty() || !seen.insert(peer.shape).second) return std::nullopt;
  double theirs = INFINITY;
  for (const Call& call : peer.calls) {
    NNMUX_ASSIGN_OR_RETURN(const double microseconds, bench.Microseconds(call));
    theirs = std::min(theirs, microseconds);
  }

  Values inputs;
  for (Value* input : node->inputs) {
    if (input != nullptr && !input->constant &&
        std::count(inputs.begin(), inputs.end(), input) == 0) {
      inputs.push_back(input);
    }
  }
  WeightStore store(bench.device);
  std::atomic<int64_t> tuning = tuner.budget_nanoseconds() > 0 ? kTuningNanoseconds : 0;
  NNMUX_ASSIGN_OR_RETURN(const Schedule schedule,
                         MakeSchedule(graph.Extract({&node, 1}, inputs, node->outputs),
                                      bench.device, store, tuner, tuning));
  Workspace workspace(bench.device);
  NNMUX_RETURN_IF_ERROR(workspace.Reserve(schedule.arena_bytes()));
  NNMUX_RETURN_IF_ERROR(bench.Clear(workspace.arena(), schedule.arena_bytes()));
  const std::vector<Location> ports = PortsInArena(schedule);
  const Operation& operation = schedule.operations[0];
  NNMUX_ASSIGN_OR_RETURN(const double ours, bench.Microseconds([&] {
    return std::all_of(
        operation.dispatches.begin(), operation.dispatches.end(), [&](const Dispatch& d) {
          return workspace.Enqueue(bench.queue(), schedule, ports, d, 0, d.groups, nullptr).ok();
        });
  }));
  std::printf("| %s | %s | %.1f | %.1f | %.1f | %.2f |\n", peer.shape.c_str(),
              operation.method.c_str(), 2e-3 * peer.multiplications / ours, ours, theirs,
              theirs / ours);
  std::fflush(stdout);
  return theirs / ours;
}

absl::Status Main(std::span<char*> arguments) {
  std::map<std::string, std::string> given;
  std::vector<std::string> models;
  for (const std::string argument : arguments) {
    if (const size_t sign = argument.find('='); sign != std::string::npos) {
      given[argument.substr(0, sign)] = argument.substr(sign + 1);
    } else {
      models.push_back(argument);
    }
  }
  Bench bench;
  NNMUX_ASSIGN_OR_RETURN(bench.settings, Settings::Parse(given));
  NNMUX_ASSIGN_OR_RETURN(bench.device, Device::Open(bench.settings, /*allow_fp16=*/false));
  Programs programs(bench.device, nullptr);
  Tuner tuner(bench.device, programs, bench.settings, nullptr);
  std::printf("%s, %s\n\n", bench.device.info.name.c_str(),
              bench.device.info.runtime_version.c_str());
  std::puts("| Shape | Method | GFLOP/s | nnmux, µs | CLBlast, µs | Speed-up |");
  std::puts("| --- | --- | --- | --- | --- | --- |");

  std::set<std::string> seen;
  double logarithms = 0;
  for (const std::string& path : models) {
    NNMUX_ASSIGN_OR_RETURN(const Graph graph, Load(path));
    for (Node* node : graph.Nodes()) {
      if (!node->HasShapes() || (node->op != kFusedConv && node->op != kFusedMatMul)) continue;
      NNMUX_ASSIGN_OR_RETURN(const std::optional<double> ratio,
                             Compare(bench, tuner, graph, node, seen));
      logarithms += std::log(ratio.value_or(1));
    }
  }
  if (seen.empty()) return Invalid("usage: opencl_products [SETTING=VALUE]... MODEL...");
  std::printf("\nGeometric mean of %zu shapes: %.2f times as fast as CLBlast\n", seen.size(),
              std::exp(logarithms / static_cast<double>(seen.size())));
  return absl::OkStatus();
}

}  // namespace
}  // namespace nnmux::opencl

int main(int argc, char** argv) {
  const absl::Status status = nnmux::opencl::Main({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
