#include "client/lib/remote_model.h"

#include <algorithm>
#include <cstring>

namespace nnmux::client {
namespace {

using Ports = std::span<const nnmux_port* const>;

bool IsSame(const nnmux_port& a, const nnmux_port& b) {
  return std::strcmp(a.name, b.name) == 0 && a.type == b.type && a.shape.rank == b.shape.rank &&
         std::equal(a.shape.dims, a.shape.dims + std::max(a.shape.rank, 0), b.shape.dims) &&
         a.scale == b.scale && a.zero_point == b.zero_point;
}

// Each of these says what differs, or nothing.
std::string Difference(std::string_view side, Ports before, Ports now) {
  if (before.size() != now.size()) return Cat(now.size(), " ", side, "s, not ", before.size());
  for (size_t index = 0; index < now.size(); ++index) {
    if (IsSame(*before[index], *now[index])) continue;
    return Cat("another name, type, shape or quantisation for ", side, " ",
               Quoted(before[index]->name));
  }
  return "";
}

std::string Difference(const nnmux_model_info& before, const nnmux_model_info& now) {
  const std::string inputs =
      Difference("input", {before.inputs, before.input_count}, {now.inputs, now.input_count});
  if (!inputs.empty()) return inputs;
  return Difference("output", {before.outputs, before.output_count},
                    {now.outputs, now.output_count});
}

// Whether an ONNX file has the entry {key: "location", value: `location`}.
bool NamesExternalFile(std::span<const std::byte> model, const std::string& location) {
  std::string entry = "\x0a\x08location\x12";
  size_t length = location.size();
  for (; length >= 0x80; length >>= 7) entry += static_cast<char>(length | 0x80);
  entry += static_cast<char>(length) + location;
  return memmem(model.data(), model.size(), entry.data(), entry.size()) != nullptr;
}

}  // namespace

absl::StatusOr<std::shared_ptr<RemoteModel>> RemoteModel::Upload(
    std::shared_ptr<Connection> connection, LoadSpec spec, const SealedFile& file,
    const std::string& path) {
  const auto weights = [&](const std::string& location) -> absl::StatusOr<SealedFile> {
    if (!path.empty()) return SealedFile::CopyExternalFile(path, location);
    return Invalid("a model loaded from bytes has no folder for ", Quoted(location),
                   " to be in; load it from its file");
  };
  NNMUX_ASSIGN_OR_RETURN(const auto session, connection->Live());
  std::shared_ptr<RemoteModel> model(new RemoteModel(std::move(connection), std::move(spec)));
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, model->Send(*session, file, weights));
  model->Adopt(session, handle);
  return model;
}

absl::StatusOr<std::shared_ptr<RemoteModel>> RemoteModel::Named(
    std::shared_ptr<Connection> connection, LoadSpec spec) {
  std::shared_ptr<RemoteModel> model(new RemoteModel(std::move(connection), std::move(spec)));
  const std::string& device = model->spec_.device;
  if (model->connection()->is_remote() && (device.empty() || device == "auto")) {
    NNMUX_RETURN_IF_ERROR(model->connection()->balancer().Call([&](Control& control) {
      NNMUX_ASSIGN_OR_RETURN(Loaded described, control.Describe(model->spec_.name));
      model->info_ = std::move(described.info);
      model->stateful_ = described.stateful;
      return absl::OkStatus();
    }));
    if (!model->stateful_) model->balanced_name_ = model->spec_.name;
    return model;
  }
  NNMUX_ASSIGN_OR_RETURN(const auto session, model->connection()->Live());
  NNMUX_RETURN_IF_ERROR(model->In(session).status());
  return model;
}

absl::StatusOr<Handle> RemoteModel::Create(const std::shared_ptr<Session>& session) {
  if (!spec_.name.empty()) return Load(*session, spec_);
  if (!files_.model) return session->MarkLost();
  const auto weights = [this](const std::string& location) -> absl::StatusOr<SealedFile> {
    const auto kept = files_.weights.find(location);
    if (kept != files_.weights.end()) return SealedFile::CopyBytes(kept->second.bytes());
    return absl::NotFoundError(Cat(Quoted(location), " was no part of the first load"));
  };
  NNMUX_ASSIGN_OR_RETURN(const SealedFile file, SealedFile::CopyBytes(files_.model->bytes()));
  return Send(*session, file, weights);
}

absl::StatusOr<Handle> RemoteModel::Send(Session& session, const SealedFile& file,
                                         const WeightsSource& weights) {
  if (connection()->is_remote()) return SendBytes(session, file, weights);
  const bool keeps_files = connection()->reconnects();
  Files sent;
  if (keeps_files) {
    NNMUX_ASSIGN_OR_RETURN(sent.model, file.Map());
  }
  Handle last_sent = 0;
  const auto send = [&](const SealedFile& sealed) -> absl::StatusOr<Handle> {
    NNMUX_ASSIGN_OR_RETURN(last_sent, session.SendFd(channel::Kind::kAddFile, sealed.fd()));
    return last_sent;
  };
  LoadSpec spec = spec_;
  NNMUX_ASSIGN_OR_RETURN(spec.file, send(file));
  spec.send_file = [&](const std::string& location) -> absl::StatusOr<Handle> {
    NNMUX_ASSIGN_OR_RETURN(const SealedFile part, weights(location));
    if (keeps_files) {
      NNMUX_ASSIGN_OR_RETURN(Mapping mapping, part.Map());
      sent.weights.insert_or_assign(location, std::move(mapping));
    }
    return send(part);
  };
  absl::StatusOr<Handle> model = Load(session, spec);
  if (!model.ok()) {
    // A call that was refused at the door has not used the handle up.
    session.Call(&Control::Release, last_sent).IgnoreError();
  } else if (keeps_files) {
    files_ = std::move(sent);
    ShareDaemonsCopy(session, *model);
  }
  return model;
}

absl::StatusOr<Handle> RemoteModel::SendBytes(Session& session, const SealedFile& file,
                                              const WeightsSource& weights) {
  Files sent;
  NNMUX_ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  LoadSpec spec = spec_;
  spec.bytes = sent.model.emplace(std::move(mapping)).bytes();
  spec.read_file = [&](const std::string& location) -> absl::StatusOr<std::span<const std::byte>> {
    // A machine that is not ours gets no file but those that the model names.
    if (!NamesExternalFile(spec.bytes, location)) {
      return absl::PermissionDeniedError(Cat("the model does not name ", Quoted(location)));
    }
    NNMUX_ASSIGN_OR_RETURN(const SealedFile part, weights(location));
    NNMUX_ASSIGN_OR_RETURN(Mapping bytes, part.Map());
    return sent.weights.insert_or_assign(location, std::move(bytes)).first->second.bytes();
  };
  NNMUX_ASSIGN_OR_RETURN(const Handle model, Load(session, spec));
  if (connection()->reconnects()) files_ = std::move(sent);
  return model;
}

absl::StatusOr<Handle> RemoteModel::Load(Session& session, const LoadSpec& spec) {
  NNMUX_ASSIGN_OR_RETURN(Loaded loaded, session.Call(&Control::Load, spec));
  if (info_ == nullptr) {
    info_ = std::move(loaded.info);
    stateful_ = loaded.stateful;
    return loaded.model;
  }
  std::string difference = Difference(info(), loaded.info->get());
  if (difference.empty() && loaded.stateful != stateful_) {
    difference = loaded.stateful ? "a state of its own" : "no state of its own";
  }
  if (difference.empty()) return loaded.model;
  session.Call(&Control::Release, loaded.model).IgnoreError();
  return absl::FailedPreconditionError(
      Cat(Quoted(spec.label), " now has ", difference, "; load it again"));
}

// If the daemon had these bytes already, it has let go of ours. Trading them for its own leaves one
// copy however many programs load the model. Where it declines, ours serves as well.
void RemoteModel::ShareDaemonsCopy(Session& session, Handle model) {
  uint32_t index = 0;
  const auto trade = [&](Mapping& ours) -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(UniqueFd fd,
                           session.AskForFd({channel::Kind::kOpenModelFile, index++, model}));
    NNMUX_ASSIGN_OR_RETURN(const SealedFile theirs, SealedFile::Adopt(std::move(fd)));
    NNMUX_ASSIGN_OR_RETURN(ours, theirs.Map());
    return absl::OkStatus();
  };
  if (!trade(*files_.model).ok()) return;
  for (auto& [location, mapping] : files_.weights) trade(mapping).IgnoreError();
}

}  // namespace nnmux::client
