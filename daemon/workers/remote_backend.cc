#include "daemon/workers/remote_backend.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "daemon/workers/remote_model.h"

namespace nnmux {
namespace {

// Beside those in use, for calls that make a plan for one run.
constexpr size_t kRecentPlans = 8;

bool NamesAFile(const Attribute& attribute) {
  if (attribute.kind() != AttributeKind::kString && attribute.kind() != AttributeKind::kStrings)
    return false;
  static const std::set<std::string> kWords = {"path", "paths", "file",    "files",   "filename",
                                               "dir",  "uri",   "library", "filepath"};
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(attribute.name), '_');
  return std::any_of(words.begin(), words.end(),
                     [](const std::string& word) { return kWords.contains(word); });
}

// Either would have a runtime load code or data that the daemon has not seen.
absl::Status RefuseFilesAndContexts(const Graph& graph, std::set<const Graph*>& seen) {
  if (!seen.insert(&graph).second) return absl::OkStatus();
  for (const Node* node : graph.Nodes()) {
    if (node->op.ends_with("EPContext") || node->attributes.Has("ep_cache_context"))
      return Unsupported(node->Label(), " embeds a compiled context; load the original model");
    for (const Attribute& attribute : node->attributes.all()) {
      if (NamesAFile(attribute)) {
        return Unsupported(node->Label(), " names a file in its attribute ", Quoted(attribute.name),
                           "; a model must hold all that it needs");
      }
      if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute.data))
        NNMUX_RETURN_IF_ERROR(RefuseFilesAndContexts(**subgraph, seen));
    }
  }
  return absl::OkStatus();
}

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

  void Review() const override { host_->arbiter().Review(); }

 private:
  absl::StatusOr<std::shared_ptr<RemoteModel>> Admit(const Graph& graph) const {
    std::set<const Graph*> seen;
    NNMUX_RETURN_IF_ERROR(RefuseFilesAndContexts(graph, seen));
    return RemoteModel::Create(host_, graph);
  }

  const std::shared_ptr<Host> host_;
};

}  // namespace

std::shared_ptr<const Backend> MakeRemoteBackend(std::shared_ptr<Host> host) {
  return std::make_shared<RemoteBackend>(std::move(host));
}

}  // namespace nnmux
