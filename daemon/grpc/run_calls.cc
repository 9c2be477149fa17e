// The calls that plan a model, run it inline, or bind it for the ring.
#include "daemon/core/binding.h"
#include "daemon/core/conversions.h"
#include "daemon/core/inline_call.h"
#include "daemon/core/stream.h"
#include "daemon/grpc/calls.h"
#include "daemon/grpc/entrance.h"
#include "daemon/grpc/tensor_messages.h"
#include "daemon/monitor/reports.h"

namespace nnmux::calls {
namespace {

using google::protobuf::RepeatedPtrField;

void DescribeOutputs(const Target& target, const nnmux::Plan& plan,
                     RepeatedPtrField<v1::PlannedOutput>& outputs) {
  for (size_t index = 0; index < target.outputs().size(); ++index) {
    const std::optional<Shape>& shape = plan.output_shapes()[target.OutputPlace(index)];
    v1::PlannedOutput& output = *outputs.Add();
    output.set_name(target.outputs()[index].name);
    output.set_type(static_cast<v1::ElementType>(target.outputs()[index].type));
    output.set_depends_on_data(!shape);
    if (shape) output.mutable_shape()->Add(shape->begin(), shape->end());
  }
  if (!target.conversions) return;
  for (const PortConversion& strided : target.conversions->converted_outputs) {
    outputs[static_cast<int>(strided.index)].mutable_shape()->Assign(strided.shape.begin(),
                                                                     strided.shape.end());
  }
}

absl::StatusOr<Target> FindTarget(Core& core, const Caller& caller, const v1::ModelReference& model,
                                  Handle stream = 0,
                                  v1::Priority stated = v1::PRIORITY_UNSPECIFIED) {
  NNMUX_ASSIGN_OR_RETURN(const std::optional<Priority> priority, ToPriority(stated));
  if (stream != 0) {
    NNMUX_ASSIGN_OR_RETURN(auto found, FindStream(caller, stream));
    return Target::OfStream(caller.peer(), std::move(found), priority);
  }
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, model));
  return Target::OfModel(core, caller.requester(), ModelOf(held), priority);
}

absl::StatusOr<int64_t> DeadlineOf(const Caller& caller, int64_t relative_ns) {
  if (relative_ns < 0) return Invalid("deadline_ns is ", relative_ns, ", expected 0 or more");
  return nnmux::DeadlineOf(caller.deadline(), relative_ns);
}

absl::StatusOr<std::unique_ptr<InlineRun>> PrepareInline(Core& core, const Caller& caller,
                                                         Target target,
                                                         const RepeatedPtrField<v1::Tensor>& inputs,
                                                         int64_t deadline,
                                                         FrameMappings* mappings = nullptr) {
  size_t bytes = 0;
  for (const v1::Tensor& input : inputs) bytes += input.data().size();
  Charge charge = caller.NewCharge();
  NNMUX_RETURN_IF_ERROR(ChargeForMessage(core, charge, bytes));
  NNMUX_ASSIGN_OR_RETURN(
      DenseRequest dense,
      DenseRequest::Of(core, caller.requester(), std::move(target), ToArguments(inputs)));
  if (mappings != nullptr) DescribeFrames(dense, *mappings);
  std::vector<std::string_view> data;
  data.reserve(inputs.size());
  for (const v1::Tensor& input : inputs) {
    data.emplace_back(input.data().data(), dense.inputs[data.size()].size);
  }
  return nnmux::PrepareInline(core, caller.requester(), std::move(dense.target), std::move(charge),
                              TensorsOf(dense.inputs), data, deadline);
}

}  // namespace

absl::Status Plan(Core& core, const Caller& caller, const v1::PlanRequest& request,
                  v1::PlanResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(Target found, FindTarget(core, caller, request.model(), request.stream()));
  std::vector<LaidOutArgument> inputs = ToArguments(request.inputs());
  for (LaidOutArgument& input : inputs) input.region.size = UINT64_MAX;  // They have no data.
  NNMUX_ASSIGN_OR_RETURN(const DenseRequest dense,
                         DenseRequest::Of(core, caller.requester(), std::move(found), inputs));
  const Target& target = dense.target;
  NNMUX_ASSIGN_OR_RETURN(const CheckedInputs given,
                         CheckedInputs::Of(target.inputs(), TensorsOf(dense.inputs)));
  DescribeFrames(dense, *response.mutable_frames());
  NNMUX_ASSIGN_OR_RETURN(const auto plan, target.PlanFor(given.shapes));
  response.mutable_input_bytes()->Resize(request.inputs_size(), 0);
  for (size_t index = 0; index < given.bytes.size(); ++index) {
    response.set_input_bytes(static_cast<int>(given.positions[index]), given.bytes[index]);
  }
  DescribeOutputs(target, *plan, *response.mutable_outputs());
  return absl::OkStatus();
}

absl::Status Infer(Core& core, const Caller& caller, const v1::InferRequest& request,
                   v1::InferResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const int64_t deadline, DeadlineOf(caller, request.deadline_ns()));
  NNMUX_ASSIGN_OR_RETURN(Target target, FindTarget(core, caller, request.model(), request.stream(),
                                                   request.priority()));
  NNMUX_ASSIGN_OR_RETURN(const auto run,
                         PrepareInline(core, caller, std::move(target), request.inputs(), deadline,
                                       response.mutable_frames()));
  NNMUX_RETURN_IF_ERROR(run->Run([&] { return caller.HasGone(); }));
  const std::span<const Port> ports = run->target().outputs();
  for (size_t index = 0; index < ports.size(); ++index) {
    v1::Tensor& output = *response.add_outputs();
    output.set_name(ports[index].name);
    output.set_type(static_cast<v1::ElementType>(ports[index].type));
    output.mutable_shape()->Add(run->output_shape(index).begin(), run->output_shape(index).end());
    output.set_data(TakeOutput(core, *run, index));
  }
  const RunRecord& record = run->record();
  response.set_submitted_ns(record.submitted_ns);
  response.set_started_ns(record.started_ns);
  response.set_finished_ns(record.finished_ns);
  response.set_queue_ns(record.finished_ns - record.submitted_ns - record.compute_ns);
  response.set_compute_ns(record.compute_ns);
  response.set_device_ns(record.device_ns);
  response.set_missed(record.missed);
  return absl::OkStatus();
}

absl::Status Explain(Core& core, const Caller& caller, const v1::ExplainRequest& request,
                     v1::Report& response) {
  NNMUX_ASSIGN_OR_RETURN(const int64_t deadline, DeadlineOf(caller, 0));
  NNMUX_ASSIGN_OR_RETURN(Target target, FindTarget(core, caller, request.model()));
  NNMUX_ASSIGN_OR_RETURN(
      const auto run, PrepareInline(core, caller, std::move(target), request.inputs(), deadline));
  NNMUX_ASSIGN_OR_RETURN(*response.mutable_json(), ExplainReport(core, *run, request.runs(),
                                                                 [&] { return caller.HasGone(); }));
  return absl::OkStatus();
}

absl::Status Bind(Core& core, const Caller& caller, const v1::BindRequest& request,
                  v1::BindResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  if (session->ring() == nullptr) {
    return absl::FailedPreconditionError(
        "a binding needs a session from the fd channel; this one can use Infer");
  }
  NNMUX_ASSIGN_OR_RETURN(Target found, FindTarget(core, caller, request.model(), request.stream(),
                                                  request.priority()));
  NNMUX_ASSIGN_OR_RETURN(
      const DenseRequest dense,
      DenseRequest::Of(core, caller.requester(), std::move(found), ToArguments(request.inputs()),
                       ToArguments(request.outputs())));
  const Target& target = dense.target;
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Binding> binding,
                         Binding::Create(session, target, dense.inputs, dense.outputs, core));
  DescribeFrames(dense, *response.mutable_frames());
  response.set_priority(static_cast<v1::Priority>(static_cast<int>(target.priority) + 1));
  DescribeOutputs(target, binding->plan(), *response.mutable_outputs());
  NNMUX_RETURN_IF_ERROR(HoldMessages(response.ByteSizeLong()));
  // A pool thread may be the last to hold a binding, and with it a model.
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, session->Add(core.reaper.Share(std::move(binding))));
  response.set_binding(handle);
  return absl::OkStatus();
}

}  // namespace nnmux::calls
