#include "daemon/workers/remote_backend.h"

#include "daemon/workers/remote_model.h"
#include "graph/self_contained.h"

namespace nnmux {
namespace {

// Beside those in use, for calls that make a plan for one run.
constexpr size_t kRecentPlans = 8;

class RemoteExecutable final : public Executable {
 public:
  explicit RemoteExecutable(std::shared_ptr<RemoteModel> model) : model_(std::move(model)) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override {
    if (input_shapes.size() != model_->inputs().size()) {
      return Invalid("there are ", input_shapes.size(), " inputs, expected ",
                     model_->inputs().size());
    }
    const std::vector<Shape> shapes(input_shapes.begin(), input_shapes.end());
    std::unique_lock lock(mutex_);
    std::shared_ptr<const RemotePlan> plan;
    if (const auto known = plans_.find(shapes); known != plans_.end()) plan = known->second.lock();
    if (plan == nullptr) {
      lock.unlock();
      NNMUX_ASSIGN_OR_RETURN(plan, RemotePlan::Create(model_, shapes));
      lock.lock();
      std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
      plans_[shapes] = plan;
    }
    std::erase(recent_, plan);
    recent_.push_back(plan);
    if (recent_.size() > kRecentPlans) recent_.erase(recent_.begin());
    return plan;
  }

  size_t weight_bytes() const override { return model_->weight_bytes(); }

  absl::StatusOr<Properties> Manage(const Properties& changes) const override {
    return model_->Manage(changes);
  }

 private:
  const std::shared_ptr<RemoteModel> model_;
  mutable InheritingMutex mutex_;
  mutable std::map<std::vector<Shape>, std::weak_ptr<const RemotePlan>> plans_;
  mutable std::vector<std::shared_ptr<const RemotePlan>> recent_;
};

class RemoteBackend final : public Backend {
 public:
  explicit RemoteBackend(std::shared_ptr<Host> host) : host_(std::move(host)) {}

  std::string_view name() const override { return host_->name(); }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<RemoteModel> model, Admit(graph));
    return model->AskWhatIsSupported(graph.Nodes().size());
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<RemoteModel> model, Admit(graph));
    graph = {};
    NNMUX_RETURN_IF_ERROR(model->Compile().status());
    return std::make_shared<RemoteExecutable>(std::move(model));
  }

  absl::StatusOr<OpaqueFacts> Describe(const Graph& opaque) const override {
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<RemoteModel> model, Admit(opaque));
    return model->Describe();
  }

  void Review() const override { host_->arbiter().Review(); }

 private:
  absl::StatusOr<std::shared_ptr<RemoteModel>> Admit(const Graph& graph) const {
    NNMUX_RETURN_IF_ERROR(CheckSelfContained(graph));
    return RemoteModel::Create(host_, graph);
  }

  const std::shared_ptr<Host> host_;
};

}  // namespace

std::shared_ptr<const Backend> MakeRemoteBackend(std::shared_ptr<Host> host) {
  return std::make_shared<RemoteBackend>(std::move(host));
}

}  // namespace nnmux
