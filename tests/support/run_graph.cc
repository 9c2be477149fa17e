#include "tests/support/run_graph.h"

#include <gtest/gtest.h>
#include <hwy/highway.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <future>
#include <map>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "base/checked.h"
#include "tests/support/arrival_order_policy.h"

namespace nnmux::testing {
namespace {

// Memory whose last byte is followed by a page that faults.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size) {
    const auto page = static_cast<size_t>(getpagesize());
    const size_t usable = RoundUp(static_cast<int64_t>(size), static_cast<int64_t>(page));
    void* base =
        mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapping_ = {base, [length = usable + page](void* memory) { munmap(memory, length); }};
    std::memset(base, 0xfd, usable);  // Shows elements that a kernel leaves unwritten.
    data_ = static_cast<std::byte*>(base) + usable - size;
    mprotect(data_ + size, page, PROT_NONE);
  }
  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_;
};

struct BlockingRequest final : Request {
  bool Grow(size_t output, size_t bytes) override {
    outputs[output].data = memory.emplace_back(bytes).data();
    outputs[output].capacity = bytes;
    return true;
  }
  void Complete(absl::Status status) override {
    std::promise<absl::Status> finished = std::move(done);
    finished.set_value(std::move(status));
  }
  absl::Status Run(Execution& execution) {
    done = {};
    std::future<absl::Status> result = done.get_future();
    execution.Start(*this);
    return result.get();
  }

  std::vector<GuardedBytes> memory;
  std::promise<absl::Status> done;
};

Pool& SharedPool(int threads) {
  static auto* const kPools = new std::map<int, std::unique_ptr<Pool>>;
  std::unique_ptr<Pool>& pool = (*kPools)[threads];
  if (pool == nullptr) pool = MakePool(threads);
  return *pool;
}

void KeepFastest(const std::vector<StepReport>& latest, std::vector<StepReport>& fastest) {
  if (fastest.size() != latest.size()) fastest = latest;
  for (size_t index = 0; index < latest.size(); ++index) {
    fastest[index].nanoseconds = std::min(fastest[index].nanoseconds, latest[index].nanoseconds);
  }
}

}  // namespace

absl::StatusOr<Tensors> RunGraph(Graph graph, const Tensors& inputs, const RunOptions& options) {
  std::vector<ElementType> output_types;
  for (const Value* output : graph.outputs()) output_types.push_back(output->type);
  BlockingRequest request;
  request.outputs.resize(output_types.size());
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) {
    shapes.push_back(input.shape());
    std::byte* copy = request.memory.emplace_back(input.byte_size()).data();
    std::memcpy(copy, input.data(), input.byte_size());
    request.inputs.push_back(copy);
  }

  const std::unique_ptr<Backend> backend = MakeCpuBackend(
      SharedPool(options.threads), [](Request& /*request*/, std::function<void()> plan) {
        std::thread(std::move(plan)).detach();
      });
  NNMUX_ASSIGN_OR_RETURN(const auto executable, options.compile
                                                    ? options.compile(std::move(graph), *backend)
                                                    : backend->Compile(std::move(graph)));
  NNMUX_ASSIGN_OR_RETURN(const auto plan, executable->Specialize(shapes));
  const std::unique_ptr<Execution> execution = plan->NewExecution();
  if (options.profile != nullptr) options.profile->clear();
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    std::vector<StepReport> profile;
    request.profile = options.profile != nullptr ? &profile : nullptr;
    NNMUX_RETURN_IF_ERROR(request.Run(*execution));
    if (options.profile != nullptr) KeepFastest(profile, *options.profile);
  }

  Tensors outputs;
  for (size_t index = 0; index < output_types.size(); ++index) {
    const Request::Output& output = request.outputs[index];
    outputs.push_back(Tensor::Copy(output_types[index], output.shape, output.data));
  }
  return outputs;
}

absl::StatusOr<Tensors> RunBuilt(const std::function<Values(Builder&, const Values&)>& build,
                                 const Tensors& inputs, const RunOptions& options) {
  Graph graph;
  for (const Tensor& input : inputs) graph.AddInput("", input.type());
  Builder builder(graph);
  for (Value* output : build(builder, graph.inputs())) graph.AddOutput(output);
  NNMUX_RETURN_IF_ERROR(builder.status());
  return RunGraph(std::move(graph), inputs, options);
}

void ForEachSimdTarget(const std::function<void()>& body) {
  hwy::SetSupportedTargetsForTest(0);
  // Targets that only some kernels are compiled for count too; the others fall back from them.
  // Highway denies NEON on a processor without AES, which the kernels do not need.
  const int64_t supported = hwy::SupportedTargets() | HWY_STATIC_TARGET;
  for (int64_t target = 1; target <= HWY_STATIC_TARGET; target <<= 1) {
    if ((supported & target) == 0) continue;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(supported & ~(target - 1));
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

Tensor RandomTensor(std::mt19937& random, ElementType type, Shape shape, double low, double high) {
  Tensor tensor = Tensor::Allocate(type, std::move(shape)).value();
  std::uniform_real_distribution<double> real(low, high);
  std::uniform_int_distribution<int64_t> integer(std::llround(low), std::llround(high));
  VisitNativeType(type, [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.count(), [&] {
      if (type == ElementType::kBool) return static_cast<T>(random() & 1);
      return IsFloat(type) ? static_cast<T>(real(random)) : static_cast<T>(integer(random));
    });
  });
  return tensor;
}

std::string Difference(const Tensor& actual, const Tensor& expected, double relative,
                       double absolute) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return Cat("got ", Name(actual.type()), ToString(actual.shape()), ", expected ",
               Name(expected.type()), ToString(expected.shape()));
  }
  const int64_t count = expected.count();
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double magnitude = std::abs(expected.DoubleAt(i));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  for (int64_t i = 0; i < count; ++i) {
    const double got = actual.DoubleAt(i);
    const double wanted = expected.DoubleAt(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (!(std::abs(got - wanted) <= absolute + relative * largest)) {
      return Cat("element ", i, " of ", ToString(actual.shape()), " is ", got, ", expected ",
                 wanted);
    }
  }
  return "";
}

}  // namespace nnmux::testing
