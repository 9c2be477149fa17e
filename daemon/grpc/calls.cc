#include "daemon/grpc/calls.h"

#include "daemon/core/binding.h"
#include "daemon/core/conversions.h"
#include "daemon/core/inline_call.h"
#include "daemon/core/stream.h"
#include "daemon/grpc/tensor_messages.h"
#include "daemon/models/named_model.h"
#include "daemon/monitor/reports.h"

namespace nnmux::calls {
namespace {

using google::protobuf::RepeatedPtrField;

constexpr size_t kLongestLabel = 200;

void Describe(const Port& port, v1::Port& message) {
  message.set_name(port.name);
  message.set_type(static_cast<v1::ElementType>(port.type));
  message.set_scale(port.scale);
  message.set_zero_point(port.zero_point);
  message.set_rank_unknown(!port.dimensions);
  if (!port.dimensions) return;
  for (const Dimension& dimension : *port.dimensions) {
    v1::Dimension& added = *message.add_dimensions();
    added.set_extent(dimension.extent);
    added.set_name(dimension.name);
  }
}

void Describe(const CompiledModel& model, v1::ModelDescription& message) {
  message.set_format(model.format);
  message.set_device(model.device);
  message.set_digest(model.digest);
  message.set_weight_bytes(model.executable->weight_bytes());
  message.set_stateful(!model.states.empty());
  for (const Port& port : model.inputs) Describe(port, *message.add_inputs());
  for (const Port& port : model.outputs) Describe(port, *message.add_outputs());
  for (const auto& [key, value] : model.metadata) {
    v1::Property& added = *message.add_metadata();
    added.set_key(key);
    added.set_value(value);
  }
}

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

absl::StatusOr<std::shared_ptr<const CompiledModel>> FindNamed(Core& core, const Peer& peer,
                                                               const std::string& name,
                                                               std::shared_ptr<TimeAccount> payer) {
  NNMUX_ASSIGN_OR_RETURN(const auto model, FindNamedModel(core, peer, name));
  return model->Get(std::move(payer));
}

absl::StatusOr<std::shared_ptr<const HeldModel>> FindModel(Core& core, const Caller& caller,
                                                           const v1::ModelReference& reference) {
  if (reference.has_name()) {
    NNMUX_ASSIGN_OR_RETURN(auto model, FindNamed(core, caller.peer(), reference.name(),
                                                 caller.requester().cpu_time()));
    return std::make_shared<HeldModel>(HeldModel{caller.NewCharge(), std::move(model)});
  }
  if (!reference.has_handle()) return Invalid("model is not set; expected a handle or a name");
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  return session->Find<HeldModel>(reference.handle());
}

// The result keeps the model's charge too, in case the handle is released meanwhile.
std::shared_ptr<const CompiledModel> ModelOf(const std::shared_ptr<const HeldModel>& held) {
  return {held, held->model.get()};
}

absl::StatusOr<std::shared_ptr<Stream>> FindStream(const Caller& caller, Handle handle) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  return session->Find<Stream>(handle);
}

// The schema's numbers are one above Priority's.
absl::StatusOr<std::optional<Priority>> ToPriority(v1::Priority number) {
  if (number == v1::PRIORITY_UNSPECIFIED) return std::nullopt;
  if (v1::Priority_IsValid(number)) return kPriorities[number - 1];
  return Invalid("the priority is ", number, ", expected 0 to ", kPriorities.size());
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

void Describe(const Stream& stream, v1::StreamStats& message) {
  message.set_frames(stream.frames());
  message.set_dropped(stream.dropped());
  message.set_missed(stream.missed());
  message.set_reserved_ns(stream.reserved_ns());
}

// Receives the file that `message` begins, and adds its cost to `charge`.
absl::StatusOr<SealedFile> ReceiveFile(Session& session, const LoadStream& stream,
                                       v1::LoadModelRequest& message, Charge& charge) {
  if (!message.refusal().empty()) return Invalid(message.refusal());
  if (message.file() != 0) {
    NNMUX_ASSIGN_OR_RETURN(const auto held, session.Find<HeldFile>(message.file()));
    // Of calls that race for one handle, only one gets past this.
    NNMUX_RETURN_IF_ERROR(session.Release(message.file()));
    charge.Absorb(std::move(held->charge));
    return std::move(held->file);
  }
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelFiles));
  NNMUX_ASSIGN_OR_RETURN(SealedFileWriter writer, SealedFileWriter::Create());
  do {
    NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelBytes, message.chunk().size()));
    NNMUX_RETURN_IF_ERROR(writer.Append(std::as_bytes(std::span(message.chunk()))));
  } while (!message.end_of_file() && stream.read(message));
  return std::move(writer).Finish();
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> LoadFiles(Core& core, Session& session,
                                                               const LoadStream& stream,
                                                               v1::LoadModelRequest& message,
                                                               Charge& charge) {
  const absl::StatusOr<DeviceChoice> choice =
      core.devices.Choose(message.device(), session.peer().tenant->name);
  const auto charge_for = [&](const CompiledModel& model) -> absl::Status {
    // A part that goes to a worker is kept as a file, to be compiled again after a fault.
    if (model.device != "cpu") {
      NNMUX_RETURN_IF_ERROR(WithContext(
          charge.Add(Resource::kModelFiles, model.placement->partitions), "a file for each part"));
    }
    // Compiled weights can be far larger than their file.
    const uint64_t bytes = model.FileBytes() + model.executable->weight_bytes();
    return WithContext(charge.ShareModel(model.digest, bytes), "its files and compiled weights");
  };
  if (!message.name().empty()) {
    NNMUX_RETURN_IF_ERROR(choice.status());
    NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelFiles));
    NNMUX_ASSIGN_OR_RETURN(const auto named,
                           FindNamed(core, session.peer(), message.name(), session.cpu_time()));
    if (choice->intermediates && !session.peer().is_admin) {
      return absl::PermissionDeniedError(
          "a named model's intermediate results would give away its weights; load its file");
    }
    NNMUX_ASSIGN_OR_RETURN(const auto entry, core.named_models.Find(message.name()));
    NNMUX_ASSIGN_OR_RETURN(auto model, entry->LoadElsewhere(named, *choice, session.cpu_time()));
    if (model->proxy != named->proxy) NNMUX_RETURN_IF_ERROR(charge_for(*model));
    return model;
  }
  // A file's handle is used up even if the device is wrong.
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, ReceiveFile(session, stream, message, charge));
  NNMUX_RETURN_IF_ERROR(choice.status());
  const auto ask_for = [&](const std::string& location) -> absl::StatusOr<SealedFile> {
    v1::LoadModelResponse question;
    question.set_wanted_file(location);
    if (!stream.write(question) || !stream.read(message)) {
      return Invalid("the client did not send ", Quoted(location));
    }
    return ReceiveFile(session, stream, message, charge);
  };
  NNMUX_ASSIGN_OR_RETURN(auto model,
                         core.models.Load({std::move(file)}, *choice, ask_for, session.cpu_time()));
  NNMUX_RETURN_IF_ERROR(charge_for(*model));
  return model;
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

absl::Status CheckNotAnonymous(const Peer& peer, std::string_view purpose) {
  if (!peer.is_anonymous()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("an anonymous client may use only the daemon's named models; to ", purpose,
          ", connect with a token or a client certificate"));
}

absl::Status LoadModel(Core& core, const Caller& caller, const LoadStream& stream,
                       v1::ModelDescription& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  v1::LoadModelRequest message;
  if (!stream.read(message)) return Invalid("the stream is empty; expected a file or a name");
  if (message.name().empty())
    NNMUX_RETURN_IF_ERROR(CheckNotAnonymous(caller.peer(), "load a file"));
  const std::string label = message.label().empty() ? message.name() : message.label();
  const bool is_upload = message.name().empty();
  Charge charge = session->NewCharge();
  auto model = LoadFiles(core, *session, stream, message, charge);
  NNMUX_RETURN_IF_ERROR(model.status());
  Describe(**model, response);
  NNMUX_ASSIGN_OR_RETURN(const Handle handle,
                         session->Add(std::make_shared<HeldModel>(
                             HeldModel{std::move(charge), *std::move(model),
                                       Printable(label.substr(0, kLongestLabel)), is_upload})));
  response.set_handle(handle);
  return absl::OkStatus();
}

absl::Status DescribeModel(Core& core, const Caller& caller, const v1::ModelReference& request,
                           v1::ModelDescription& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, request));
  Describe(*held->model, response);
  response.set_handle(request.handle());
  return absl::OkStatus();
}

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
  // A pool thread may be the last to hold a binding, and with it a model.
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, session->Add(core.reaper.Share(std::move(binding))));
  response.set_binding(handle);
  return absl::OkStatus();
}

absl::Status OpenStream(Core& core, const Caller& caller, const v1::OpenStreamRequest& request,
                        v1::OpenStreamResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  NNMUX_ASSIGN_OR_RETURN(const std::optional<Priority> priority, ToPriority(request.priority()));
  StreamArguments arguments = {priority.value_or(caller.peer().default_priority()),
                               request.period_ns(), request.newest_wins(), request.queue_limit()};
  NNMUX_RETURN_IF_ERROR(caller.peer().CheckPriority(arguments.priority));
  for (const v1::Feedback& feedback : request.feedback()) {
    arguments.feedback.push_back({feedback.output(), feedback.input(),
                                  std::span(feedback.shape().data(), feedback.shape_size())});
  }
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, request.model()));
  Charge charge = session->NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBindings));
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<Stream> stream,
                         Stream::Create(core, ModelOf(held), arguments, std::move(charge)));
  core.stream_timer.Watch(stream);
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, session->Add(std::move(stream)));
  response.set_stream(handle);
  return absl::OkStatus();
}

absl::Status GetStream(Core& /*core*/, const Caller& caller, const v1::StreamReference& request,
                       v1::StreamStats& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto stream, FindStream(caller, request.stream()));
  Describe(*stream, response);
  return absl::OkStatus();
}

absl::Status ResetStream(Core& /*core*/, const Caller& caller, const v1::StreamReference& request,
                         v1::StreamStats& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto stream, FindStream(caller, request.stream()));
  stream->ResetState();
  Describe(*stream, response);
  return absl::OkStatus();
}

absl::Status Release(Core& core, const Caller& caller, const v1::ReleaseRequest& request,
                     v1::ReleaseResponse& /*response*/) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  NNMUX_RETURN_IF_ERROR(session->Release(request.handle()));
  // The client may ask for the same again at once, so its charge must have gone.
  core.reaper.Flush();
  core.reaper.TrimSoon();
  return absl::OkStatus();
}

}  // namespace nnmux::calls
