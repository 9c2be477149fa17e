#include "daemon/workers/remote_model.h"

#include <fcntl.h>

#include "backends/worker/graph_file.h"
#include "daemon/workers/changes.h"
#include "daemon/workers/digest.h"
#include "daemon/workers/opaque_facts.h"
#include "daemon/workers/run_lane.h"
#include "exec/spinner.h"
#include "graph/growth.h"

namespace nnmux {
namespace {

using worker::Kind;
using worker::Packet;

// More than any machine has, and far from overflowing a sum.
constexpr uint64_t kLargestArena = uint64_t{1} << 40;
// For a model's ports and metadata, or its properties. Decoded, they take up to 50 times as much.
constexpr size_t kLargestDescription = size_t{1} << 20;

std::vector<RemoteModel::Port> PortsOf(const Values& values) {
  std::vector<RemoteModel::Port> ports;
  ports.reserve(values.size());
  for (const Value* value : values) ports.push_back({value->type, value->shape});
  return ports;
}

absl::Status CheckFacts(const worker::PlanFacts& facts,
                        const std::vector<RemoteModel::Port>& outputs) {
  if (facts.output_shapes.size() != outputs.size()) {
    return Invalid("a plan has ", facts.output_shapes.size(), " outputs; expected ",
                   outputs.size());
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::optional<Shape>& shape = facts.output_shapes[index];
    if (!shape) continue;
    NNMUX_RETURN_IF_ERROR(CheckShape(outputs[index].type, *shape));
    if (const std::optional<Shape>& known = outputs[index].shape; known && *known != *shape) {
      return Invalid("output ", index, " has the shape ", ToString(*shape), "; expected ",
                     ToString(*known));
    }
  }
  if (facts.arena_bytes <= kLargestArena) return absl::OkStatus();
  return Invalid("a plan needs ", facts.arena_bytes, " bytes; expected at most ", kLargestArena);
}

}  // namespace

absl::StatusOr<std::shared_ptr<RemoteModel>> RemoteModel::Create(std::shared_ptr<Host> host,
                                                                 const Graph& graph) {
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, worker::WriteGraph(graph));
  NNMUX_ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
  return std::shared_ptr<RemoteModel>(new RemoteModel(std::move(host), graph, std::move(file),
                                                      DigestOf({AsText(mapping.bytes())})));
}

RemoteModel::RemoteModel(std::shared_ptr<Host> host, const Graph& graph, SealedFile file,
                         std::string digest)
    : host_(std::move(host)),
      file_(std::move(file)),
      digest_(std::move(digest)),
      inputs_(PortsOf(graph.inputs())),
      outputs_(PortsOf(graph.outputs())) {
  host_->AddUse();
}

RemoteModel::~RemoteModel() {
  Release(number_, generation_);
  host_->RemoveUse();
}

void RemoteModel::Release(uint64_t number, uint64_t generation) const {
  if (const std::shared_ptr<WorkerProcess> process = host_->Find(generation)) {
    process->channel().CallAndForget(
        {{.kind = Kind::kRelease, .object = number}},
        {"releasing a model", process->config().release_timeout, {digest_}});
  }
}

absl::StatusOr<std::shared_ptr<WorkerProcess>> RemoteModel::AcquireWorker() const {
  NNMUX_RETURN_IF_ERROR(host_->Named(host_->quarantine().Check(digest_, "", SteadyNanoseconds())));
  return host_->Acquire();
}

absl::StatusOr<Packet> RemoteModel::CallWithGraph(Kind kind) const {
  UniqueFd fd(fcntl(file_.fd(), F_DUPFD_CLOEXEC, 0));
  if (!fd.valid()) return ErrnoStatus("sending a model to a worker");
  return Packet{{.kind = kind, .object = number_}, std::move(fd)};
}

absl::StatusOr<std::vector<absl::Status>> RemoteModel::AskWhatIsSupported(size_t nodes) const {
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, AcquireWorker());
  NNMUX_ASSIGN_OR_RETURN(Packet call, CallWithGraph(Kind::kSupports));
  NNMUX_ASSIGN_OR_RETURN(
      const std::vector<worker::Verdict> verdicts,
      process->Ask<std::vector<worker::Verdict>>(
          std::move(call), {"examining a model", process->config().compile_timeout, {digest_}}));
  if (verdicts.size() != nodes) {
    return process->channel().Reject(
        Invalid("it has answers for ", verdicts.size(), " nodes; expected ", nodes), {digest_});
  }
  std::vector<absl::Status> answers;
  answers.reserve(nodes);
  for (const auto& [code, text] : verdicts) answers.push_back(StatusFromWorker(code, text));
  return answers;
}

absl::StatusOr<OpaqueFacts> RemoteModel::Describe() const {
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, AcquireWorker());
  NNMUX_ASSIGN_OR_RETURN(Packet call, CallWithGraph(Kind::kDescribe));
  NNMUX_ASSIGN_OR_RETURN(
      OpaqueFacts facts,
      process->Ask<OpaqueFacts>(std::move(call),
                                {"opening a model", process->config().compile_timeout, {digest_}},
                                kLargestDescription));
  NNMUX_RETURN_IF_ERROR(host_->Named(CheckOpaqueFacts(facts)));
  return facts;
}

absl::StatusOr<Properties> RemoteModel::Manage(const Properties& changes) {
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, Compile());
  const std::lock_guard lock(compiling_);
  NNMUX_ASSIGN_OR_RETURN(Properties properties, ManageIn(*process, changes));
  AddChanges(changes_, changes);
  return properties;
}

absl::StatusOr<Properties> RemoteModel::ManageIn(const WorkerProcess& process,
                                                 const Properties& changes) const {
  Packet call{{.kind = Kind::kManage, .object = number_}};
  NNMUX_ASSIGN_OR_RETURN(call.fd, worker::MakePayload(worker::Encode(changes)));
  return process.Ask<Properties>(std::move(call),
                                 {"managing a model", process.config().compile_timeout, {digest_}},
                                 kLargestDescription);
}

absl::StatusOr<std::shared_ptr<WorkerProcess>> RemoteModel::Compile() {
  const std::lock_guard lock(compiling_);
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<WorkerProcess> process, AcquireWorker());
  if (process->generation() == generation_) return process;
  NNMUX_ASSIGN_OR_RETURN(Packet call, CallWithGraph(Kind::kCompile));
  NNMUX_ASSIGN_OR_RETURN(
      const Packet reply,
      process->channel().Call(std::move(call),
                              {"compiling a model", process->config().compile_timeout, {digest_}}));
  if (!changes_.empty()) {
    const absl::Status status = ManageIn(*process, changes_).status();
    if (!status.ok()) Release(number_, process->generation());
    NNMUX_RETURN_IF_ERROR(status);
  }
  // An absurd size would have the other models suspended to make room.
  if (generation_ == 0) {
    compiled_bytes_ =
        std::min<size_t>(reply.message.value, GrowthLimit::AllowanceFor(file_.size()));
  }
  generation_ = process->generation();
  return process;
}

absl::StatusOr<std::shared_ptr<const RemotePlan>> RemotePlan::Create(
    std::shared_ptr<RemoteModel> model, std::vector<Shape> input_shapes) {
  Host& host = model->host();
  // A tenant chooses a named model's shapes, and must not cost the others the plans that work.
  const Suspect suspect{Cat(model->digest(), host.options().owner.empty() ? " new plans" : "")};
  NNMUX_RETURN_IF_ERROR(
      host.Named(host.quarantine().Check(suspect.model, "", SteadyNanoseconds())));
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, model->Compile());
  const std::shared_ptr<RemotePlan> plan(new RemotePlan(std::move(model), std::move(input_shapes)));
  NNMUX_ASSIGN_OR_RETURN(plan->facts_, plan->Specialize(*process, suspect));
  plan->generation_ = process->generation();
  host.Remember(plan);
  return plan;
}

RemotePlan::~RemotePlan() { model_->Release(number_, generation_); }

std::unique_ptr<Execution> RemotePlan::NewExecution() const {
  return std::make_unique<RemoteExecution>(shared_from_this());
}

bool RemotePlan::Want(Need need) const {
  Need before = need_;
  while (before < need && !need_.compare_exchange_weak(before, need)) {
  }
  return before < need;
}

absl::Status RemotePlan::Restore() const {
  if (worker() != nullptr) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<WorkerProcess> process, model_->Compile());
  NNMUX_ASSIGN_OR_RETURN(const worker::PlanFacts facts, Specialize(*process, {model_->digest()}));
  if (facts.output_shapes != facts_.output_shapes) {
    return process->channel().Reject(Invalid("a plan's output shapes have changed"),
                                     {model_->digest()});
  }
  generation_ = process->generation();
  return absl::OkStatus();
}

absl::StatusOr<worker::PlanFacts> RemotePlan::Specialize(const WorkerProcess& process,
                                                         const Suspect& suspect) const {
  Packet call{{.kind = Kind::kSpecialize, .object = number_, .value = model_->number()}};
  NNMUX_ASSIGN_OR_RETURN(call.fd, worker::MakePayload(worker::Encode(input_shapes_)));
  // An absent shape takes one byte here, and many once it is decoded.
  const size_t limit = (model_->outputs().size() + 1) * (kMaxRank + 2) * sizeof(int64_t);
  absl::StatusOr<worker::PlanFacts> facts = process.Ask<worker::PlanFacts>(
      std::move(call), {"planning a model", process.config().compile_timeout, suspect}, limit);
  // The worker may have the plan, though there was no room for its reply.
  if (absl::IsResourceExhausted(facts.status())) model_->Release(number_, process.generation());
  NNMUX_RETURN_IF_ERROR(facts.status());
  if (const absl::Status status = CheckFacts(*facts, model_->outputs()); !status.ok())
    return process.channel().Reject(status, suspect);
  return facts;
}

}  // namespace nnmux
