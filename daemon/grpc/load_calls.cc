// The calls that load a model and describe it.
#include "daemon/core/inline_call.h"
#include "daemon/grpc/calls.h"
#include "daemon/grpc/entrance.h"
#include "daemon/models/named_model.h"

namespace nnmux::calls {
namespace {

using ModelOr = absl::StatusOr<std::shared_ptr<const CompiledModel>>;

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
  if (stream.is_broken()) return Invalid("a message of the file was refused");
  return std::move(writer).Finish();
}

absl::Status ChargeFor(const CompiledModel& model, Charge& charge) {
  // A part that goes to a worker is kept as a file, to be compiled again after a fault.
  if (model.device != "cpu") {
    NNMUX_RETURN_IF_ERROR(WithContext(
        charge.Add(Resource::kModelFiles, model.placement->partitions), "a file for each part"));
  }
  // Compiled weights can be far larger than their file.
  const uint64_t bytes = model.FileBytes() + model.executable->weight_bytes();
  return WithContext(charge.ShareModel(model.digest, bytes), "its files and compiled weights");
}

absl::StatusOr<DeviceChoice> ChooseDevices(Core& core, const Session& session,
                                           const v1::LoadModelRequest& message) {
  return core.devices.Choose(message.device(), session.peer().tenant->name);
}

ModelOr LoadNamed(Core& core, const Session& session, const v1::LoadModelRequest& message,
                  Charge& charge) {
  NNMUX_ASSIGN_OR_RETURN(const DeviceChoice choice, ChooseDevices(core, session, message));
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kModelFiles));
  NNMUX_ASSIGN_OR_RETURN(const auto entry, FindNamedModel(core, session.peer(), message.name()));
  NNMUX_ASSIGN_OR_RETURN(const auto named, entry->Get(session.cpu_time()));
  if (choice.intermediates && !session.peer().is_admin) {
    return absl::PermissionDeniedError(
        "a named model's intermediate results would give away its weights; load its file");
  }
  NNMUX_ASSIGN_OR_RETURN(auto model, entry->LoadElsewhere(named, choice, session.cpu_time()));
  if (model->proxy != named->proxy) NNMUX_RETURN_IF_ERROR(ChargeFor(*model, charge));
  return model;
}

ModelOr LoadUpload(Core& core, Session& session, const LoadStream& stream,
                   v1::LoadModelRequest& message, Charge& charge) {
  const absl::StatusOr<DeviceChoice> choice = ChooseDevices(core, session, message);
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
  NNMUX_RETURN_IF_ERROR(ChargeFor(*model, charge));
  return model;
}

}  // namespace

absl::Status LoadModel(Core& core, const Caller& caller, const LoadStream& stream,
                       v1::ModelDescription& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  v1::LoadModelRequest message;
  if (!stream.read(message)) return Invalid("the stream is empty; expected a file or a name");
  const bool is_upload = message.name().empty();
  if (is_upload) NNMUX_RETURN_IF_ERROR(CheckNotAnonymous(caller.peer(), "load a file"));
  const std::string label = message.label().empty() ? message.name() : message.label();
  Charge charge = session->NewCharge();
  NNMUX_ASSIGN_OR_RETURN(auto model, is_upload ? LoadUpload(core, *session, stream, message, charge)
                                               : LoadNamed(core, *session, message, charge));
  Describe(*model, response);
  NNMUX_RETURN_IF_ERROR(HoldMessages(response.ByteSizeLong()));
  NNMUX_ASSIGN_OR_RETURN(const Handle handle,
                         session->Add(std::make_shared<HeldModel>(
                             HeldModel{std::move(charge), std::move(model),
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

}  // namespace nnmux::calls
