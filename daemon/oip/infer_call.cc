// Protocol::ModelInfer().
#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "daemon/core/inline_call.h"
#include "daemon/core/served_name.h"
#include "daemon/oip/classification.h"
#include "daemon/oip/elements.h"
#include "daemon/oip/input_tensors.h"
#include "daemon/oip/parameters.h"
#include "daemon/oip/protocol.h"
#include "daemon/oip/types.h"
#include "exec/lone_jobs.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;

// Triton's own limit.
constexpr size_t kLongestSequenceId = 128;

// The protocol's levels only rank requests, from 1. They start at the tenant's highest class.
absl::StatusOr<Priority> PriorityOf(const Parameters& parameters, const Peer& peer) {
  NNMUX_ASSIGN_OR_RETURN(const uint64_t level, Count(parameters, "priority"));
  if (level == 0) return peer.default_priority();
  const auto highest = static_cast<size_t>(peer.highest_priority());
  return kPriorities[highest + std::min<uint64_t>(level - 1, kPriorities.size() - 1 - highest)];
}

absl::StatusOr<int64_t> DeadlineFor(const Call& call, const Parameters& parameters) {
  NNMUX_ASSIGN_OR_RETURN(const uint64_t microseconds, Count(parameters, "timeout"));
  return DeadlineOf(call.deadline,
                    static_cast<int64_t>(std::min<uint64_t>(microseconds, kNever / 1000)) * 1000);
}

// As it is shown in messages, so that 1 and '1' differ. Empty for none.
absl::StatusOr<std::string> SequenceIdOf(const Parameters& parameters) {
  const pb::InferParameter* id = FindParameter(parameters, "sequence_id");
  if (id == nullptr || !id->has_string_param()) {
    NNMUX_ASSIGN_OR_RETURN(const uint64_t number, Count(parameters, "sequence_id"));
    return number == 0 ? "" : Cat(number);
  }
  const std::string& text = id->string_param();
  if (text.size() > kLongestSequenceId) {
    return OverLimit("sequence_id has ", text.size(), " bytes, expected at most ",
                     kLongestSequenceId);
  }
  return text.empty() ? "" : Cat("'", text, "'");
}

// Where a request stands in its sequence.
struct Step {
  Sequences::Key key;
  bool starts = false;
  bool ends = false;
  std::shared_ptr<const Sequence> sequence;  // Null for a model that has no state.
};

absl::StatusOr<std::shared_ptr<const Sequence>> NewSequence(Core& core, const Peer& peer,
                                                            const ServedModel& served) {
  StreamArguments arguments;
  arguments.feedback.reserve(served.protocol->feedback.size());
  for (const ProtocolSettings::Feedback& feedback : served.protocol->feedback) {
    arguments.feedback.push_back({feedback.output, feedback.input, feedback.shape});
  }
  Charge charge(peer.tenant->limits);  // It outlasts any session.
  NNMUX_RETURN_IF_ERROR(WithContext(charge.Add(Resource::kBindings), "a new sequence"));
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<Stream> stream,
                         Stream::Create(core, served.model, arguments, std::move(charge)));
  core.stream_timer.Watch(stream);
  return std::make_shared<Sequence>(Sequence{peer.tenant, std::move(stream),
                                             VersionText(served.version),
                                             served.protocol->sequence_timeout});
}

absl::StatusOr<Step> FindStep(Core& core, Sequences& sequences, const Peer& peer,
                              const ServedModel& served, const pb::ModelInferRequest& request) {
  if (!served.has_state()) return Step();
  Step step = {{peer.tenant->name, request.model_name()}};
  NNMUX_ASSIGN_OR_RETURN(step.key.id, SequenceIdOf(request.parameters()));
  NNMUX_ASSIGN_OR_RETURN(step.starts, Flag(request.parameters(), "sequence_start"));
  NNMUX_ASSIGN_OR_RETURN(step.ends, Flag(request.parameters(), "sequence_end"));
  if (step.key.id.empty()) {
    return Invalid("the model ", Quoted(request.model_name()),
                   " keeps state, so a request needs a sequence_id");
  }
  if (step.starts) {
    NNMUX_ASSIGN_OR_RETURN(step.sequence, NewSequence(core, peer, served));
    return step;
  }
  step.sequence = sequences.Find(step.key);
  if (step.sequence != nullptr) return step;
  return Invalid("sequence ", Printable(step.key.id), " of the model ",
                 Quoted(request.model_name()),
                 " has ended, been idle for too long or never begun; its first request needs "
                 "sequence_start");
}

// An output that the client wants.
struct Wanted {
  size_t index;
  std::string_view name;  // As the client spells it.
  uint64_t classes = 0;   // 0 for the tensor itself.
};

absl::StatusOr<std::vector<Wanted>> WantedOutputs(std::span<const Port> ports,
                                                  const pb::ModelInferRequest& request) {
  std::vector<Wanted> wanted;
  wanted.reserve(ports.size());
  if (request.outputs().empty()) {
    for (const Port& port : ports) wanted.push_back({wanted.size(), port.name});
  }
  for (const pb::ModelInferRequest::Output& output : request.outputs()) {
    const size_t index =
        std::ranges::find(ports, ServedName(output.name()), &Port::name) - ports.begin();
    if (index == ports.size()) {
      return Invalid("the model has no output ", Quoted(output.name()), "; it has ",
                     ListNames(ports));
    }
    if (std::ranges::count(wanted, index, &Wanted::index) > 0) {
      return Invalid(PortLabel("output", ports[index]), " was asked for twice");
    }
    if (FindParameter(output.parameters(), "shared_memory_region")) {
      return Protocol::NoSharedMemory();
    }
    NNMUX_ASSIGN_OR_RETURN(const uint64_t classes, Count(output.parameters(), "classification"));
    if (classes > 0 && !IsPlainNumber(ports[index].type)) {
      return Invalid(PortLabel("output", ports[index]), " is ", DatatypeOf(ports[index].type),
                     ", which cannot be classified");
    }
    wanted.push_back({index, output.name(), classes});
  }
  return wanted;
}

absl::Status AddOutput(Core& core, const Call& call, const ServedModel& served, InlineRun& run,
                       const Wanted& wanted, pb::ModelInferResponse& response) {
  const Port& port = run.target().outputs()[wanted.index];
  const Shape& shape = run.output_shape(wanted.index);
  std::string data = TakeOutput(core, run, wanted.index);
  pb::ModelInferResponse::Output& output = *response.add_outputs();
  output.set_name(std::string(wanted.name));
  if (wanted.classes == 0) {
    output.set_datatype(std::string(DatatypeOf(port.type)));
    output.mutable_shape()->Add(shape.begin(), shape.end());
    response.add_raw_output_contents(std::move(data));
    return absl::OkStatus();
  }
  const bool has_batch = served.takes_batches() && !shape.empty();
  const int64_t rows = has_batch ? shape[0] : 1;
  const size_t count =
      std::min<uint64_t>(wanted.classes, rows == 0 ? 0 : ElementCount(shape) / rows);
  output.set_datatype(std::string(DatatypeOf(ElementType::kString)));
  if (has_batch) output.add_shape(rows);
  output.add_shape(static_cast<int64_t>(count));
  return WithContext(Classify({port.type, data, rows}, count, served.protocol->LabelsOf(port.name),
                              call.charge, *response.add_raw_output_contents()),
                     PortLabel("output", port));
}

// A sequence stays on an older version if the new one has other ports.
std::string VersionThatRan(const ServedModel& served, const Step& step) {
  const bool is_behind = step.sequence != nullptr &&
                         step.sequence->stream->model()->condition().digest != served.model->digest;
  return is_behind ? step.sequence->version : VersionText(served.version);
}

}  // namespace

absl::Status Protocol::ModelInfer(const Call& call, const pb::ModelInferRequest& request,
                                  pb::ModelInferResponse& response) {
  const Requester& requester = call.requester;
  NNMUX_ASSIGN_OR_RETURN(const int64_t deadline, DeadlineFor(call, request.parameters()));
  NNMUX_ASSIGN_OR_RETURN(const Priority priority, PriorityOf(request.parameters(), requester.peer));
  NNMUX_ASSIGN_OR_RETURN(const ServedModel served,
                         Find(call, request.model_name(), request.model_version()));
  Charge charge = requester.NewCharge();
  NNMUX_ASSIGN_OR_RETURN(const InputTensors inputs, InputTensors::Of(core_, request, charge));
  NNMUX_ASSIGN_OR_RETURN(const Step step,
                         FindStep(core_, sequences_, requester.peer, served, request));
  const absl::Cleanup touch = [&] {
    if (step.sequence != nullptr) sequences_.Touch(step.key);
  };
  NNMUX_ASSIGN_OR_RETURN(Target target,
                         step.sequence != nullptr
                             ? Target::OfStream(requester.peer, step.sequence->stream, priority)
                             : Target::OfModel(core_, requester, served.model, priority));
  NNMUX_ASSIGN_OR_RETURN(const std::vector<Wanted> wanted,
                         WantedOutputs(target.outputs(), request));
  NNMUX_ASSIGN_OR_RETURN(const auto run,
                         PrepareInline(core_, requester, std::move(target), std::move(charge),
                                       inputs.arguments, inputs.data, deadline));
  // The next request may come before this one's answer.
  if (step.starts) sequences_.Start(step.key, step.sequence);
  const LoneJobs lone;
  // One that fails leaves its sequence open and its state as it was, so that it can be sent again.
  NNMUX_RETURN_IF_ERROR(run->Run(call.has_gone));
  if (step.ends) sequences_.End(step.key, *step.sequence);

  response.set_model_name(request.model_name());
  response.set_model_version(VersionThatRan(served, step));
  response.set_id(request.id());
  for (const Wanted& each : wanted) {
    NNMUX_RETURN_IF_ERROR(AddOutput(core_, call, served, *run, each, response));
  }
  return absl::OkStatus();
}

}  // namespace nnmux::oip
