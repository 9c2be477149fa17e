// A client truncates, grows or punches a hole in a file that it shares, in the middle of a run.
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/stress/soak.h"
#include "tests/stress/summing_client.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using channel::Kind;
using client::Handle;

enum Harm { kEmpty, kShorten, kGrow, kPunch, kHarms };
enum File { kSealedBuffer, kGrowableBuffer, kDaemonsBuffer, kRing, kModel, kFiles };
constexpr int64_t kChangesInARound = int64_t{kHarms} * kFiles;

// Whether the kernel allowed it.
bool Change(int fd, Harm harm, Dice& dice) {
  struct stat file = {};
  EXPECT_EQ(fstat(fd, &file), 0);
  const off_t inside = dice.Between(0, file.st_size - 1);
  if (harm == kPunch) {
    const off_t begin = dice.OneIn(2) ? 0 : inside;
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, begin, file.st_size) == 0;
  }
  return ftruncate(fd, harm == kEmpty ? 0 : harm == kShorten ? inside : file.st_size + 4096) == 0;
}

// A binding whose tensors lie in `file`.
struct Placed {
  Placed(const SummingClient& client, UniqueFd fd, Handle buffer)
      : file(std::move(fd)),
        memory(Mapping::Create(file.get(), sizeof(Summing), Mapping::Access::kShare).value()),
        binding(client.BindSumming(client.model, buffer).value().binding),
        notifier(client.Open(Kind::kOpenNotifier, binding)) {}

  Summing& tensors() const { return SummingIn(memory.bytes()); }

  UniqueFd file;
  Mapping memory;
  Handle binding;
  UniqueFd notifier;
};

absl::StatusOr<Placed> Offer(const SummingClient& client, int seals) {
  UniqueFd fd = CreateMemfd("offered").value();
  EXPECT_TRUE(ftruncate(fd.get(), sizeof(Summing)) == 0 &&
              fcntl(fd.get(), F_ADD_SEALS, seals) == 0);
  NNMUX_ASSIGN_OR_RETURN(const Handle buffer, client.Ask(Kind::kAddBuffer, {fd.get()}));
  return Placed(client, std::move(fd), buffer);
}

Placed Allocate(const SummingClient& client) {
  const channel::Request request = {
      Kind::kAllocateBuffer, static_cast<uint32_t>(channel::Allocator::kMemfd), sizeof(Summing)};
  channel::Reply reply;
  EXPECT_TRUE(channel::Send(client.channel.get(), request).ok());
  std::vector<UniqueFd> fds = channel::Receive(client.channel.get(), reply, 1).value();
  return {client, std::move(fds.at(0)), reply.handle};
}

// A hole in the ring wipes the run's record, so its end is awaited on the notifier.
void DuringARun(const SummingClient& client, const Placed& placed, uint32_t sequence,
                const std::function<void()>& harm) {
  placed.tensors().Prepare(Summing::kEndless);
  client.ring->Push({placed.binding, 0, ring::kNotify, sequence});
  client.AwaitTaken();
  std::this_thread::sleep_for(200us);
  harm();
  std::this_thread::sleep_for(200us);
  ASSERT_TRUE(client.Cancel(placed.binding, sequence).ok());
  char byte = 0;
  ASSERT_TRUE(Eventually([&] { return recv(placed.notifier.get(), &byte, 1, MSG_DONTWAIT) == 1; }));
  // A run that was still queued when a hole took its count of trips has none to make.
  const absl::Status status = client.ring->record(0).ToStatus();
  EXPECT_TRUE(absl::IsCancelled(status) || (status.ok() && placed.tensors().trips == 0)) << status;
}

void ChangeEachFile(Site& site, Dice& dice) {
  const SummingClient client(site);
  uint32_t sequence = 0;
  if (const absl::StatusOr<Placed> unsealed = Offer(client, F_SEAL_GROW); unsealed.ok()) {
    ADD_FAILURE() << "the daemon took a file that can shrink";
    return DuringARun(client, *unsealed, ++sequence,
                      [&] { Change(unsealed->file.get(), kEmpty, dice); });
  }
  const Placed buffers[] = {Offer(client, F_SEAL_SHRINK | F_SEAL_GROW).value(),
                            Offer(client, F_SEAL_SHRINK).value(), Allocate(client)};
  const UniqueFd model_file = client.Open(Kind::kOpenModelFile, client.model);
  const int files[kFiles] = {buffers[0].file.get(), buffers[1].file.get(), buffers[2].file.get(),
                             client.ring_file.get(), model_file.get()};
  for (int64_t cell = 0; cell < kChangesInARound; ++cell) {
    const auto file = static_cast<File>(cell / kHarms);
    const auto harm = static_cast<Harm>(cell % kHarms);
    SCOPED_TRACE(Cat("file ", cell / kHarms, ", harm ", cell % kHarms));
    const Placed& placed = buffers[file < kRing ? file : kSealedBuffer];
    // A hole reads as zeros, and the daemon maps nothing that a file gains.
    const bool is_harmless =
        harm == kPunch ? file != kModel : harm == kGrow && file == kGrowableBuffer;
    DuringARun(client, placed, ++sequence,
               [&] { EXPECT_EQ(Change(files[file], harm, dice), is_harmless); });
    placed.tensors().Prepare(dice.Between(1, 5));
    ASSERT_EQ(client.Run(placed.binding), absl::OkStatus());
    ASSERT_TRUE(placed.tensors().IsRight());
  }
}

const SoakFault kFault("changed files", ChangeEachFile);

TEST(SharedFiles, CannotBeChangedSoAsToHurtARun) {
  Dice dice = SeededDice();
  Site site;
  for (int64_t done = 0; done < Count(200, 10'000) && !HasFailure(); done += kChangesInARound) {
    ChangeEachFile(site, dice);
    ASSERT_TRUE(site.Recovers());
  }
}

}  // namespace
}  // namespace nnmux::testing
