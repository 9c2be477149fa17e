// A client that speaks the fd channel and the ring itself, and so need not keep the library's
// manners. A program that uses it links nnmux_client_objects, and includes this before nnmux.hpp,
// whose Buffer would be confused with the one in shm/.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <cstring>

#include "client/lib/control.h"
#include "shm/channel.h"
#include "shm/ring.h"
#include "shm/sealed_file.h"
#include "shm/unix_socket.h"
#include "tests/daemon/test_models.h"

namespace nnmux::testing {

struct RawClient {
  using Handle = client::Handle;
  using Kind = channel::Kind;
  // Only a failing test waits it out.
  static constexpr std::chrono::seconds kPatience{20};

  explicit RawClient(const std::string& socket) {
    UniqueFd stream = ConnectUnix(socket, kPatience).value();
    channel::Reply welcome;
    EXPECT_TRUE(channel::Send(stream.get(), channel::Hello()).ok());
    auto fds = channel::Receive(stream.get(), welcome, channel::kWelcomeFds).value();
    channel = std::move(fds.at(channel::kChannelFd));
    ring_file.Reset(fcntl(fds[channel::kRingFd].get(), F_DUPFD_CLOEXEC, 0));
    doorbell = fds[channel::kDoorbellFd].get();
    memory =
        Mapping::Create(ring_file.get(), sizeof(ring::Layout), Mapping::Access::kShare).value();
    ring = ring::Producer::Attach(std::move(fds[channel::kRingFd]),
                                  std::move(fds[channel::kDoorbellFd]))
               .value();
    control = std::make_unique<client::Control>(std::move(stream), std::string(welcome.Text()));
  }

  absl::StatusOr<Handle> Ask(Kind kind, const std::vector<int>& fds, Handle handle = 0,
                             uint32_t sequence = 0) const {
    channel::Reply reply;
    NNMUX_RETURN_IF_ERROR(
        channel::Send(channel.get(), channel::Request{kind, sequence, handle}, fds));
    NNMUX_RETURN_IF_ERROR(channel::Receive(channel.get(), reply, 1).status());
    NNMUX_RETURN_IF_ERROR(reply.ToStatus());
    return reply.handle;
  }

  // The fd that answers a request, which must succeed.
  UniqueFd Open(Kind kind, Handle handle, uint32_t sequence = 0) const {
    channel::Reply reply;
    EXPECT_TRUE(channel::Send(channel.get(), channel::Request{kind, sequence, handle}).ok());
    std::vector<UniqueFd> fds = channel::Receive(channel.get(), reply, 1).value();
    EXPECT_EQ(reply.ToStatus(), absl::OkStatus());
    return std::move(fds.at(0));
  }

  absl::Status Cancel(Handle binding, uint32_t sequence) const {
    return Ask(Kind::kCancel, {}, binding, sequence).status();
  }

  Handle AddFile(const std::string& bytes) const {
    const SealedFile file = SealedFile::CopyBytes(std::as_bytes(std::span(bytes))).value();
    return Ask(Kind::kAddFile, {file.fd()}).value();
  }
  Handle Load(const std::string& bytes) const {
    return control->Load({.file = AddFile(bytes)}).value().model;
  }

  // Sets `model`, `data` and `buffer` too.
  Handle BindCounter(int64_t trips) {
    model = Load(CountingModel());
    data = CreateBuffer(16).value();
    SetTrips(trips);
    buffer = Ask(Kind::kAddBuffer, {data->fd()}).value();
    return Bind(model, buffer).value().binding;
  }
  void SetTrips(int64_t trips) const { std::memcpy(data->bytes().data(), &trips, sizeof trips); }
  float total() const { return *reinterpret_cast<const float*>(data->bytes().data() + 8); }

  absl::StatusOr<client::Bound> Bind(Handle to_model, Handle in_buffer,
                                     client::Route route = {}) const {
    const client::RegionSpec input[] = {{{}, in_buffer, 0, 8}};
    const client::RegionSpec output[] = {{{}, in_buffer, 8, 4}};
    return control->Bind(to_model, input, output, route);
  }

  absl::Status Await(uint16_t slot) const {
    if (!ring->Sleep(slot, kPatience)) return absl::DeadlineExceededError("no result");
    return ring->record(slot).ToStatus();
  }
  absl::Status Run(Handle binding, uint16_t slot = 0) const {
    ring->Push({binding, slot});
    return Await(slot);
  }

  bool IsDropped(std::chrono::milliseconds limit = kPatience) const {
    pollfd entry = {.fd = channel.get()};
    return poll(&entry, 1, static_cast<int>(limit.count())) == 1;
  }

  ring::Layout& layout() const { return *reinterpret_cast<ring::Layout*>(memory->bytes().data()); }

  UniqueFd channel;
  UniqueFd ring_file;
  int doorbell = -1;  // `ring` owns it.
  std::optional<Mapping> memory;
  std::unique_ptr<ring::Producer> ring;
  std::unique_ptr<client::Control> control;
  std::unique_ptr<Buffer> data;
  Handle model = 0;
  Handle buffer = 0;
};

}  // namespace nnmux::testing
