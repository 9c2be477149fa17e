// A model keeps its graph, and a plan its shapes, so that each can be made again in a new worker.
#pragma once

#include <memory>

#include "daemon/workers/host.h"

namespace nnmux {

// A graph, and a use of its host. Thread-safe.
class RemoteModel {
 public:
  struct Port {
    ElementType type;
    std::optional<Shape> shape;
  };

  static absl::StatusOr<std::shared_ptr<RemoteModel>> Create(std::shared_ptr<Host> host,
                                                             const Graph& graph);
  ~RemoteModel();

  Host& host() const { return *host_; }
  const std::string& digest() const { return digest_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  uint64_t number() const { return number_; }
  size_t weight_bytes() const { return file_.size() + compiled_bytes_; }

  absl::StatusOr<std::vector<absl::Status>> AskWhatIsSupported(size_t nodes) const;
  absl::StatusOr<OpaqueFacts> Describe() const;
  // The changes are made again in each new worker.
  absl::StatusOr<Properties> Manage(const Properties& changes);
  // A worker that has the model, compiled now if need be.
  absl::StatusOr<std::shared_ptr<WorkerProcess>> Compile();
  // Frees the model, or a plan of it, in the worker of that generation.
  void Release(uint64_t number, uint64_t generation) const;

 private:
  RemoteModel(std::shared_ptr<Host> host, const Graph& graph, SealedFile file, std::string digest);
  absl::StatusOr<std::shared_ptr<WorkerProcess>> AcquireWorker() const;
  absl::StatusOr<worker::Packet> CallWithGraph(worker::Kind kind) const;
  absl::StatusOr<Properties> ManageIn(const WorkerProcess& process,
                                      const Properties& changes) const;

  const std::shared_ptr<Host> host_;
  const SealedFile file_;
  const std::string digest_;
  const std::vector<Port> inputs_;
  const std::vector<Port> outputs_;
  const uint64_t number_ = NewObjectNumber();
  std::atomic<size_t> compiled_bytes_ = 0;
  std::mutex compiling_;
  uint64_t generation_ = 0;
  Properties changes_;
};

class RemotePlan final : public Plan, public std::enable_shared_from_this<RemotePlan> {
 public:
  // How much it is wanted in a worker that does not have it.
  enum class Need { kNone, kSometime, kForARun, kForARealtimeRun };

  static absl::StatusOr<std::shared_ptr<const RemotePlan>> Create(
      std::shared_ptr<RemoteModel> model, std::vector<Shape> input_shapes);
  ~RemotePlan() override;

  const std::vector<std::optional<Shape>>& output_shapes() const override {
    return facts_.output_shapes;
  }
  size_t arena_bytes() const override { return facts_.arena_bytes; }
  std::unique_ptr<Execution> NewExecution() const override;

  const RemoteModel& model() const { return *model_; }
  const std::vector<Shape>& input_shapes() const { return input_shapes_; }
  uint64_t number() const { return number_; }
  // For the arbiter, under its lock.
  const std::shared_ptr<MeasuredTime>& measured_time() const { return measured_time_; }
  // The worker that has it, or null.
  std::shared_ptr<WorkerProcess> worker() const { return model_->host().Find(generation_); }

  // Returns whether that is more than before.
  bool Want(Need need) const;
  Need need() const { return need_; }
  // These two are for the host's thread.
  absl::Status Restore() const;
  void ClearNeed() const { need_ = Need::kNone; }

 private:
  RemotePlan(std::shared_ptr<RemoteModel> model, std::vector<Shape> input_shapes)
      : model_(std::move(model)), input_shapes_(std::move(input_shapes)) {}
  absl::StatusOr<worker::PlanFacts> Specialize(const WorkerProcess& process,
                                               const Suspect& suspect) const;

  const std::shared_ptr<RemoteModel> model_;
  const std::vector<Shape> input_shapes_;
  const uint64_t number_ = NewObjectNumber();
  const std::shared_ptr<MeasuredTime> measured_time_ = std::make_shared<MeasuredTime>();
  worker::PlanFacts facts_;
  mutable std::atomic<uint64_t> generation_ = 0;
  mutable std::atomic<Need> need_ = Need::kNone;
};

}  // namespace nnmux
