#include "daemon/grpc/calls.h"

#include <malloc.h>

#include "daemon/core/binding.h"
#include "daemon/core/inline_run.h"
#include "daemon/monitor/reports.h"
#include "proto/protocol.h"

namespace nnmux::calls {
namespace {

using google::protobuf::RepeatedPtrField;

constexpr size_t kLongestLabel = 200;
// Room in a response for names and shapes.
constexpr size_t kInlineOutputLimit = kMaxMessageBytes - (1 << 20);
// Messages smaller than this leave too little on the heap to be worth a trim.
constexpr size_t kLargeMessage = size_t{256} << 10;

Argument ToArgument(const v1::Tensor& tensor) {
  return {tensor.name(), tensor.type(), std::span(tensor.shape().data(), tensor.shape_size())};
}

std::vector<Argument> ToArguments(const RepeatedPtrField<v1::Tensor>& tensors) {
  std::vector<Argument> arguments;
  for (const v1::Tensor& tensor : tensors) arguments.push_back(ToArgument(tensor));
  return arguments;
}

std::vector<RegionArgument> ToArguments(const RepeatedPtrField<v1::Region>& regions) {
  std::vector<RegionArgument> arguments;
  for (const v1::Region& region : regions) {
    arguments.push_back(
        {ToArgument(region.tensor()), region.buffer(), region.offset(), region.size()});
  }
  return arguments;
}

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
  for (const Port& port : model.inputs) Describe(port, *message.add_inputs());
  for (const Port& port : model.outputs) Describe(port, *message.add_outputs());
  for (const auto& [key, value] : model.metadata) {
    v1::Property& added = *message.add_metadata();
    added.set_key(key);
    added.set_value(value);
  }
}

void DescribeOutputs(const CompiledModel& model, const nnmux::Plan& plan,
                     RepeatedPtrField<v1::PlannedOutput>& outputs) {
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    const std::optional<Shape>& shape = plan.output_shapes()[index];
    v1::PlannedOutput& output = *outputs.Add();
    output.set_type(static_cast<v1::ElementType>(model.outputs[index].type));
    output.set_depends_on_data(!shape);
    if (shape) output.mutable_shape()->Add(shape->begin(), shape->end());
  }
}

absl::StatusOr<std::shared_ptr<const HeldModel>> FindModel(Core& core, const Caller& caller,
                                                           const v1::ModelReference& reference) {
  if (reference.has_name()) {
    NNMUX_ASSIGN_OR_RETURN(auto model, core.named_models.Get(reference.name()));
    return std::make_shared<HeldModel>(HeldModel{caller.NewCharge(), std::move(model)});
  }
  if (!reference.has_handle()) return Invalid("model is not set; expected a handle or a name");
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  return session->Find<HeldModel>(reference.handle());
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
  const absl::StatusOr<const Backend*> backend = core.models.ChooseBackend(message.device());
  if (!message.name().empty()) {
    NNMUX_RETURN_IF_ERROR(backend.status());
    NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelFiles));
    return core.named_models.Get(message.name());
  }
  // A file's handle is used up even if the device is wrong.
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, ReceiveFile(session, stream, message, charge));
  NNMUX_RETURN_IF_ERROR(backend.status());
  const auto ask_for = [&](const std::string& location) -> absl::StatusOr<SealedFile> {
    v1::LoadModelResponse question;
    question.set_wanted_file(location);
    if (!stream.write(question) || !stream.read(message)) {
      return Invalid("the client did not send ", Quoted(location));
    }
    return ReceiveFile(session, stream, message, charge);
  };
  return core.models.Load(std::move(file), **backend, ask_for);
}

template <typename Message>
absl::StatusOr<std::unique_ptr<InlineRun>> PrepareInline(Core& core, const Caller& caller,
                                                         const Message& request) {
  NNMUX_ASSIGN_OR_RETURN(auto held, FindModel(core, caller, request.model()));
  std::vector<std::string_view> data;
  size_t bytes = 0;
  for (const v1::Tensor& input : request.inputs()) bytes += data.emplace_back(input.data()).size();
  if (bytes > kLargeMessage) core.reaper.TrimSoon();
  Charge charge = caller.NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBufferBytes, bytes));
  // The run keeps the model's charge too, in case the handle is released meanwhile.
  auto run = std::make_unique<InlineRun>(
      core, caller.requester(), std::shared_ptr<const CompiledModel>(held, held->model.get()),
      std::move(charge), kInlineOutputLimit);
  NNMUX_RETURN_IF_ERROR(run->Prepare(ToArguments(request.inputs()), data));
  return run;
}

}  // namespace

absl::Status LoadModel(Core& core, const Caller& caller, const LoadStream& stream,
                       v1::ModelDescription& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  v1::LoadModelRequest message;
  if (!stream.read(message)) return Invalid("the stream is empty; expected a file or a name");
  const std::string label = message.label().empty() ? message.name() : message.label();
  Charge charge = session->NewCharge();
  auto model = LoadFiles(core, *session, stream, message, charge);
  malloc_trim(0);  // Importing and compiling leave much free memory on the heap.
  NNMUX_RETURN_IF_ERROR(model.status());
  Describe(**model, response);
  NNMUX_ASSIGN_OR_RETURN(
      const Handle handle,
      session->Add(std::make_shared<HeldModel>(HeldModel{
          std::move(charge), *std::move(model), Printable(label.substr(0, kLongestLabel))})));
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
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, request.model()));
  const CompiledModel& model = *held->model;
  NNMUX_ASSIGN_OR_RETURN(const CheckedInputs given,
                         CheckedInputs::Of(model, ToArguments(request.inputs())));
  NNMUX_ASSIGN_OR_RETURN(const auto plan, model.executable->Specialize(given.shapes));
  response.mutable_input_bytes()->Resize(request.inputs_size(), 0);
  for (size_t index = 0; index < given.bytes.size(); ++index) {
    response.set_input_bytes(static_cast<int>(given.positions[index]), given.bytes[index]);
  }
  DescribeOutputs(model, *plan, *response.mutable_outputs());
  return absl::OkStatus();
}

absl::Status Infer(Core& core, const Caller& caller, const v1::InferRequest& request,
                   v1::InferResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto run, PrepareInline(core, caller, request));
  NNMUX_RETURN_IF_ERROR(run->Run([&] { return caller.HasGone(); }));
  const std::vector<Port>& ports = run->model().outputs;
  for (size_t index = 0; index < ports.size(); ++index) {
    v1::Tensor& output = *response.add_outputs();
    output.set_name(ports[index].name);
    output.set_type(static_cast<v1::ElementType>(ports[index].type));
    output.mutable_shape()->Add(run->output_shape(index).begin(), run->output_shape(index).end());
    output.set_data(run->TakeOutput(index));
    if (output.data().size() > kLargeMessage) core.reaper.TrimSoon();
  }
  response.set_submitted_ns(run->record().submitted_ns);
  response.set_started_ns(run->record().started_ns);
  response.set_finished_ns(run->record().finished_ns);
  return absl::OkStatus();
}

absl::Status Explain(Core& core, const Caller& caller, const v1::ExplainRequest& request,
                     v1::Report& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto run, PrepareInline(core, caller, request));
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
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, request.model()));
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Binding> binding,
                         Binding::Create(session, held, ToArguments(request.inputs()),
                                         ToArguments(request.outputs()), core));
  DescribeOutputs(*held->model, binding->plan(), *response.mutable_outputs());
  // A pool thread may be the last to hold a binding, and with it a model.
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, session->Add(core.reaper.Share(std::move(binding))));
  response.set_binding(handle);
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
