#include "backends/rknn/model.h"

#include "backends/rknn/runner.h"
#include "backends/vendor/whole_run.h"

namespace nnmux::rknn {
namespace {

// A model on one core. Only `thread` touches the rest.
struct Core {
  ~Core() {
    const auto release = [this] {
      runner.reset();
      context.reset();
      return absl::OkStatus();
    };
    thread.Run(release).IgnoreError();
  }

  vendor::OwnerThread thread;
  std::unique_ptr<Context> context;
  std::unique_ptr<Runner> runner;
};

class RknnModel final : public Executable, public std::enable_shared_from_this<RknnModel> {
 public:
  // The first has the weights, and goes last.
  ~RknnModel() override {
    while (!cores_.empty()) cores_.pop_back();
  }

  absl::Status AddCore(const Runtime& runtime, const OpaqueModel& model) {
    Core& core = *cores_.emplace_back(std::make_unique<Core>());
    return core.thread.Run([&] { return Open(runtime, model, core); });
  }

  absl::Status Run(const Layout& layout, Request& request) const {
    Core& core = *cores_.at(request.core);
    return core.thread.Run([&] {
      NNMUX_RETURN_IF_ERROR(core.context->Select(layout));
      return core.runner->Run(layout, request);
    });
  }

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override;
  size_t weight_bytes() const override { return bytes_; }
  absl::StatusOr<Properties> Manage(const Properties& changes) const override {
    if (!changes.empty()) return Executable::Manage(changes);
    return facts_.properties;
  }

 private:
  absl::Status Open(const Runtime& runtime, const OpaqueModel& model, Core& core) {
    const size_t index = cores_.size() - 1;
    const Tensor& file = model.files[0].bytes;
    core.context = std::make_unique<Context>(runtime);
    Context& context = *core.context;
    NNMUX_RETURN_IF_ERROR(context.Open({file.data(), file.byte_size()},
                                       index > 0 ? cores_[0]->context.get() : nullptr));
    if (index == 0) {
      NNMUX_ASSIGN_OR_RETURN(facts_, ModelFacts::Query(context, model));
    }
    if (runtime.has_core_mask) {
      NNMUX_RETURN_IF_ERROR(runtime.Check(runtime.set_core_mask(context.handle(), 1 << index),
                                          Cat("rknn_set_core_mask for core ", index)));
    }
    if (facts_.forms.IsZeroCopy()) {
      NNMUX_ASSIGN_OR_RETURN(core.runner, MakeZeroCopyRunner(context, facts_, core.thread));
    } else {
      core.runner = MakeCopyingRunner(context, facts_);
    }
    bytes_ += (context.shares_weights() ? 0 : facts_.weight_bytes) + facts_.internal_bytes +
              core.runner->kept_bytes();
    return absl::OkStatus();
  }

  ModelFacts facts_;
  std::vector<std::unique_ptr<Core>> cores_;
  size_t bytes_ = 0;  // All that the contexts hold, as they keep their working memory too.
};

class RknnExecution final : public Execution {
 public:
  RknnExecution(std::shared_ptr<const RknnModel> model, const Layout& layout)
      : model_(std::move(model)), layout_(layout) {}

  void Start(Request& request) override {
    request.Complete(vendor::RunWhole(request, "RKNN", layout_.inputs, layout_.outputs,
                                      [&] { return model_->Run(layout_, request); }));
  }

 private:
  const std::shared_ptr<const RknnModel> model_;
  const Layout& layout_;
};

class RknnPlan final : public Plan {
 public:
  RknnPlan(std::shared_ptr<const RknnModel> model, const Layout& layout)
      : model_(std::move(model)), layout_(layout) {
    for (const TensorLayout& output : layout.outputs) output_shapes_.emplace_back(output.shape);
  }

  const std::vector<std::optional<Shape>>& output_shapes() const override { return output_shapes_; }
  size_t arena_bytes() const override { return 0; }
  std::unique_ptr<Execution> NewExecution() const override {
    return std::make_unique<RknnExecution>(model_, layout_);
  }

 private:
  const std::shared_ptr<const RknnModel> model_;
  const Layout& layout_;
  std::vector<std::optional<Shape>> output_shapes_;
};

absl::StatusOr<std::shared_ptr<const Plan>> RknnModel::Specialize(
    std::span<const Shape> input_shapes) const {
  NNMUX_ASSIGN_OR_RETURN(const Layout* const layout, facts_.Find(input_shapes));
  return std::make_shared<RknnPlan>(shared_from_this(), *layout);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Executable>> CompileModel(const Runtime& runtime,
                                                               const OpaqueModel& model) {
  auto compiled = std::make_shared<RknnModel>();
  for (int core = 0; core < runtime.device.cores; ++core)
    NNMUX_RETURN_IF_ERROR(compiled->AddCore(runtime, model));
  return compiled;
}

}  // namespace nnmux::rknn
