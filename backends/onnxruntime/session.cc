#include "backends/onnxruntime/session.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "backends/onnxruntime/memory_meter.h"
#include "exec/spinner.h"

namespace nnmux::onnxruntime {
namespace {

// The library reads indices after checking them, and reads its outputs back, so it is never given
// memory that a client can change.
Ort::Value CopyIn(ElementType type, const Shape& shape, const std::byte* data) {
  Ort::Value value =
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                               static_cast<ONNXTensorElementDataType>(type));
  auto* copy = static_cast<std::byte*>(value.GetTensorMutableRawData());
  if (type == ElementType::kBool) {
    std::transform(data, data + ByteSize(type, shape), copy,
                   [](std::byte given) { return static_cast<std::byte>(given != std::byte{0}); });
  } else {
    std::copy_n(data, ByteSize(type, shape), copy);
  }
  return value;
}

// Nothing unless every extent is fixed. The library describes an unknown rank as a scalar.
std::optional<Shape> FixedShape(const Ort::TypeInfo& info) {
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  Shape shape = info.GetTensorTypeAndShapeInfo().GetShape();
  if (shape.empty() || !CheckShape(ElementType::kUint8, shape).ok()) return std::nullopt;
  return shape;
}

std::vector<const char*> Pointers(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

class Session final : public Executable, public std::enable_shared_from_this<Session> {
 public:
  Session(const Graph& graph, OnnxFile file, Ort::Session session, const Runtime& runtime,
          ActiveRuns& runs);

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override;
  size_t weight_bytes() const override;

  const std::vector<std::optional<Shape>>& output_shapes() const { return output_shapes_; }
  absl::Status Run(std::span<const Shape> input_shapes, Request& request) const;

 private:
  struct Variant {
    std::mutex mutex;
    std::optional<Ort::Session> session;
  };

  absl::StatusOr<Ort::Session*> SessionFor(Priority priority) const;
  absl::Status CopyOut(std::span<const Ort::Value> results, Request& request) const;

  const OnnxFile file_;
  const std::vector<const char*> input_names_ = Pointers(file_.inputs);
  const std::vector<const char*> output_names_ = Pointers(file_.outputs);
  const Runtime& runtime_;
  ActiveRuns& runs_;
  std::vector<ElementType> input_types_;
  std::vector<ElementType> output_types_;
  std::vector<std::optional<Shape>> output_shapes_;
  StepReport report_;
  mutable PerPriority<Variant> variants_;
};

struct SessionPlan final : Plan, std::enable_shared_from_this<SessionPlan> {
  const std::vector<std::optional<Shape>>& output_shapes() const override {
    return session->output_shapes();
  }
  size_t arena_bytes() const override { return 0; }  // A run asks as it goes.
  std::unique_ptr<Execution> NewExecution() const override;

  std::shared_ptr<const Session> session;
  std::vector<Shape> input_shapes;
};

class SessionExecution final : public Execution {
 public:
  explicit SessionExecution(std::shared_ptr<const SessionPlan> plan) : plan_(std::move(plan)) {}

  void Start(Request& request) override {
    absl::Status status;
    {
      const MemoryMeter meter(request);
      status = plan_->session->Run(plan_->input_shapes, request);
      // The library words a refused allocation as a failure of the node.
      if (!status.ok() && !meter.refusal().ok()) status = meter.refusal();
    }
    request.Complete(std::move(status));
  }

 private:
  const std::shared_ptr<const SessionPlan> plan_;
};

std::unique_ptr<Execution> SessionPlan::NewExecution() const {
  return std::make_unique<SessionExecution>(shared_from_this());
}

Session::Session(const Graph& graph, OnnxFile file, Ort::Session session, const Runtime& runtime,
                 ActiveRuns& runs)
    : file_(std::move(file)), runtime_(runtime), runs_(runs) {
  for (const Value* input : graph.inputs()) input_types_.push_back(input->type);
  const bool is_static = std::ranges::all_of(
      graph.inputs(), [](const Value* input) { return input->shape.has_value(); });
  for (const Value* output : graph.outputs()) {
    const size_t index = output_types_.size();
    output_types_.push_back(output->type);
    // With dynamic inputs, a fixed shape is often only a stale claim of the model's.
    const bool ask = !output->shape && is_static && index < session.GetOutputCount();
    output_shapes_.push_back(ask ? FixedShape(session.GetOutputTypeInfo(index)) : output->shape);
  }
  const std::vector<Node*> nodes = graph.Nodes();
  report_ = {.name = nodes.empty() ? "" : nodes[0]->name,
             .op = nodes.size() == 1 ? nodes[0]->op : Cat(nodes.size(), " nodes"),
             .tasks = 1,
             .calls = 1};
  variants_[Priority::kNormal].session = std::move(session);
}

absl::StatusOr<std::shared_ptr<const Plan>> Session::Specialize(
    std::span<const Shape> input_shapes) const {
  auto plan = std::make_shared<SessionPlan>();
  plan->session = shared_from_this();
  plan->input_shapes.assign(input_shapes.begin(), input_shapes.end());
  return plan;
}

size_t Session::weight_bytes() const {
  size_t bytes = file_.bytes.byte_size();
  for (const auto& [name, content] : file_.external_files) bytes += content.byte_size();
  return 2 * bytes;  // The file, for other classes' sessions, and the library's copy.
}

absl::StatusOr<Ort::Session*> Session::SessionFor(Priority priority) const {
  Variant& variant = variants_[priority];
  const std::lock_guard lock(variant.mutex);
  if (!variant.session) {
    const auto create = [&] {
      // It takes too long for a realtime thread.
      const sched_param none{};
      if (priority == Priority::kRealtime) sched_setscheduler(0, SCHED_OTHER, &none);
      return runtime_.NewSession(file_, priority);
    };
    NNMUX_ASSIGN_OR_RETURN(variant.session, std::async(std::launch::async, create).get());
  }
  return &*variant.session;
}

absl::Status Session::Run(std::span<const Shape> input_shapes, Request& request) const try {
  NNMUX_ASSIGN_OR_RETURN(Ort::Session* const session, SessionFor(request.priority));
  request.MakeWay();
  request.started_ns = SteadyNanoseconds();
  std::vector<Ort::Value> inputs;
  inputs.reserve(input_types_.size());
  for (size_t index = 0; index < input_types_.size(); ++index) {
    inputs.push_back(CopyIn(input_types_[index], input_shapes[index], request.inputs[index]));
  }
  Ort::RunOptions options;
  runs_.Add(request, options);
  const absl::Cleanup remove = [&] { runs_.Remove(request); };
  const std::vector<Ort::Value> results =
      session->Run(options, input_names_.data(), inputs.data(), inputs.size(), output_names_.data(),
                   output_names_.size());
  NNMUX_RETURN_IF_ERROR(CopyOut(results, request));
  if (request.profile != nullptr) {
    StepReport& report = request.profile->emplace_back(report_);
    report.input_shapes.assign(input_shapes.begin(), input_shapes.end());
    for (const Request::Output& output : request.outputs)
      report.output_shapes.push_back(output.shape);
    report.nanoseconds = SteadyNanoseconds() - request.started_ns;
  }
  return absl::OkStatus();
} catch (const Ort::Exception& error) {
  return request.IsCancelled() ? absl::CancelledError("the request was cancelled")
                               : ToStatus(error);
}

absl::Status Session::CopyOut(std::span<const Ort::Value> results, Request& request) const {
  for (size_t index = 0; index < results.size(); ++index) {
    const Ort::TensorTypeAndShapeInfo info = results[index].GetTensorTypeAndShapeInfo();
    const auto type = static_cast<ElementType>(info.GetElementType());
    const Shape& shape = request.outputs[index].shape = info.GetShape();
    NNMUX_RETURN_IF_ERROR(WithContext(CheckShape(type, shape), Cat("output ", index)));
    const std::optional<Shape>& planned = output_shapes_[index];
    if (type != output_types_[index] || (planned && shape != *planned)) {
      return Invalid("output ", index, " came out as ", Name(type), ToString(shape),
                     ", but the model declares ", Name(output_types_[index]),
                     planned ? ToString(*planned) : "");
    }
  }
  NNMUX_RETURN_IF_ERROR(FitOutputs(request, [&](size_t index) { return output_types_[index]; }));
  for (size_t index = 0; index < results.size(); ++index) {
    const Request::Output& output = request.outputs[index];
    std::copy_n(static_cast<const std::byte*>(results[index].GetTensorRawData()),
                ByteSize(output_types_[index], output.shape), output.data);
  }
  return absl::OkStatus();
}

}  // namespace

void ActiveRuns::Add(const Request& request, Ort::RunOptions& options) {
  const std::lock_guard lock(mutex_);
  runs_.emplace(&request, &options);
  if (request.IsCancelled()) options.SetTerminate();
}

void ActiveRuns::Remove(const Request& request) {
  const std::lock_guard lock(mutex_);
  runs_.erase(&request);
}

void ActiveRuns::StopCancelled() {
  const std::lock_guard lock(mutex_);
  for (const auto& [request, options] : runs_) {
    if (request->IsCancelled()) options->SetTerminate();
  }
}

absl::StatusOr<std::shared_ptr<const Executable>> Compile(const Graph& graph,
                                                          const Runtime& runtime,
                                                          ActiveRuns& runs) {
  NNMUX_ASSIGN_OR_RETURN(OnnxFile file, ToOnnx(graph, OpsetFor(graph, runtime.newest_opset())));
  NNMUX_ASSIGN_OR_RETURN(Ort::Session session, runtime.NewSession(file, Priority::kNormal));
  return std::make_shared<Session>(graph, std::move(file), std::move(session), runtime, runs);
}

}  // namespace nnmux::onnxruntime
