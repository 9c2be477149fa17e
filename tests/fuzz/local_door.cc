#include "tests/fuzz/local_door.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cstring>

#include "daemon/core/binding.h"
#include "daemon/core/client_buffers.h"
#include "tests/daemon/test_models.h"
#include "tests/fuzz/idle_core.h"

namespace nnmux::fuzz {

UniqueFd CopyOf(int fd) { return UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

LocalDoor::LocalDoor()
    : core_(Core::Create({.threads = 1, .realtime_priority = 0}).value()),
      loop_(EventLoop::Create().value()),
      always_ready_(eventfd(1, EFD_CLOEXEC)),
      stopper_(loop_->OnReadable(always_ready_.get(), [this] { loop_->Stop(); }).value()) {
  TenantsConfig tenants;
  for (const char* name : {"visitor", "bystander"}) {
    TenantRules& rules = tenants.sockets[name].rules;
    rules.highest_priority = Priority::kRealtime;
    rules.limits.mapped_memory.value = rules.limits.model_memory.value = kMostBufferBytes;
    rules.limits.fds.value = 48;
  }
  core_->tenants.Configure(tenants, {});
  peer_ = PeerOf("visitor");
  waiters_ = core_->waiters.Of(peer_.tenant->name, Priority::kRealtime).value();
  relu_ = Load(testing::ReluModel());
  bystander_ = std::make_unique<Visitor>(*this, PeerOf("bystander"));
  foreign_binding_ = bystander_->Bind({relu_});
}

LocalDoor::~LocalDoor() {
  bystander_.reset();
  core_->reaper.Flush();
}

Peer LocalDoor::PeerOf(const std::string& tenant) const {
  return {geteuid(), getpid(), core_->tenants.IdentifyRemote(tenant, std::nullopt).value().tenant};
}

std::shared_ptr<const CompiledModel> LocalDoor::Load(const std::string& model) const {
  ModelFiles files{SealedFile::CopyBytes(std::as_bytes(std::span(model))).value()};
  const DeviceChoice cpu = core_->devices.Choose("cpu", "").value();
  return core_->models.Load(std::move(files), cpu, nullptr, nullptr).value();
}

void LocalDoor::Turn() const { loop_->Run(); }

void LocalDoor::RequireRecovery() {
  RequireIdle(*core_, *peer_.tenant);
  Require(bystander_->is_connected() && !bystander_->HasRelu(1),
          "nobody else runs a client's binding or ends its session");
  bystander_->ring().Push({.binding = foreign_binding_});
  RequireSoon([&] { return bystander_->ring().Sleep(0, std::chrono::seconds(1)); },
              "a bystander is served");
  Require(bystander_->ring().record(0).code == 0 && bystander_->HasRelu(1),
          "a bystander gets the right answer");
  std::ranges::fill(bystander_->buffer().subspan(Visitor::kRegionBytes), std::byte{0});

  // The first input's is the baseline, since a target may load models until then.
  if (fds_ == 0) {
    core_->side_threads.Drain();
    core_->reaper.Flush();
    fds_ = CountFds();
  }
  RequireSoon([&] { return CountFds() <= fds_; }, "no fd is leaked");
}

Visitor::Visitor(LocalDoor& door, const Peer& peer, const channel::Hello& hello) : door_(door) {
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "there is a socket");
  const UniqueFd ours(ends[0]);
  const UniqueFd daemons(ends[1]);
  RequireClear(channel::Send(ours.get(), hello));
  daemons_end_ = std::make_unique<LocalClient>(door.core(), Charge(peer.tenant->limits),
                                               [this] { daemons_end_.reset(); });
  const bool is_welcome = RequireClear(daemons_end_->Greet(door.loop(), daemons.get(), peer));
  channel::Reply welcome;
  std::vector<UniqueFd> fds = channel::Receive(ours.get(), welcome, channel::kWelcomeFds).value();
  Require(is_welcome == (welcome.code == 0) && is_welcome != fds.empty(), "Hello is answered");
  if (!is_welcome) {
    daemons_end_.reset();
    return;
  }
  session_ = door.core().sessions.Find(std::string(welcome.Text()), peer).value();
  channel_ = std::move(fds[channel::kChannelFd]);
  fcntl(channel_.get(), F_SETFL, O_NONBLOCK);
  ring_memory_ = ImportBuffer(CopyOf(fds[channel::kRingFd].get())).value();
  ring_ =
      ring::Producer::Attach(std::move(fds[channel::kRingFd]), std::move(fds[channel::kDoorbellFd]))
          .value();
  buffer_ = CreateBuffer(kBufferBytes).value();
  std::memcpy(buffer().data(), kInput, sizeof kInput);
  buffer_handle_ =
      session_->Add(ImportClientBuffer(*session_, CopyOf(buffer_->fd()), {}).value()).value();
}

Visitor::~Visitor() {
  channel_.Reset();
  RequireSoon([&] { return door_.Turn(), !is_connected(); }, "a hang-up ends the session");
}

Handle Visitor::Bind(Target target, size_t room) {
  const int64_t shape[] = {std::size(kInput)};
  const RegionArgument input[] = {{{.shape = shape}, buffer_handle_, 0, sizeof kInput}};
  const RegionArgument output[] = {{{}, buffer_handle_, ++regions_ * kRegionBytes, room}};
  Core& core = door_.core();
  auto binding = Binding::Create(session_, std::move(target), input, output, core).value();
  return session_->Add(core.reaper.Share(std::move(binding))).value();
}

bool Visitor::HasRelu(size_t region) const {
  const auto* const output = reinterpret_cast<const float*>(&buffer()[region * kRegionBytes]);
  return std::equal(std::begin(kRelu), std::end(kRelu), output);
}

std::optional<UniqueFd> Visitor::AwaitReply(channel::Reply& reply) {
  absl::StatusOr<std::vector<UniqueFd>> fds;
  RequireSoon(
      [&] {
        door_.Turn();
        fds = channel::Receive(channel_.get(), reply, 1);
        return !absl::IsDeadlineExceeded(fds.status());
      },
      "a request is answered, or the session ends");
  if (absl::IsUnavailable(fds.status())) return std::nullopt;
  Require(fds.ok(), "a reply is whole, and has one fd at most");
  return fds->empty() ? UniqueFd() : std::move(fds->front());
}

UniqueFd Visitor::Open(channel::Kind kind, Handle binding) {
  RequireClear(channel::Send(channel_.get(), channel::Request{kind, 0, binding}));
  channel::Reply reply;
  UniqueFd fd = AwaitReply(reply).value();
  Require(fd.valid(), reply.Text());
  return fd;
}

}  // namespace nnmux::fuzz
