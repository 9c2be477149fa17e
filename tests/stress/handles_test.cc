// Handles that are stale or another client's, and handles released while a run uses them.
#include <sys/socket.h>

#include "tests/stress/soak.h"
#include "tests/stress/summing_client.h"

namespace nnmux::testing {
namespace {

using channel::Kind;
using client::Handle;

constexpr int64_t kMisusesInARound = 100;
constexpr int64_t kReleasesInARound = 20;

// One handle of each kind.
struct Belongings {
  explicit Belongings(const SummingClient& client, bool on_the_stream = true)
      : memory(CreateBuffer(sizeof(Summing)).value()),
        model(client.Load(SummingClient::ModelBytes())),
        buffer(client.Ask(Kind::kAddBuffer, {memory->fd()}).value()),
        file(client.AddFile(SummingClient::ModelBytes())),
        stream(client.control->OpenStream(model, {}).value()),
        binding(client.BindSumming(model, buffer, {on_the_stream ? stream : 0}).value().binding) {
    tensors().Prepare(3);
  }

  Summing& tensors() const { return SummingIn(memory->bytes()); }
  std::vector<Handle> all() const { return {model, buffer, file, stream, binding}; }

  decltype(RawClient::data) memory;
  Handle model;
  Handle buffer;
  Handle file;
  Handle stream;
  Handle binding;
};

// Every way of naming a handle. Each takes the one of its kind from `wrong`, and others from `own`.
using Use = absl::Status (*)(const SummingClient& client, const Belongings& own,
                             const Belongings& wrong);

template <Kind kKind>
absl::Status AskAbout(const SummingClient& client, const Belongings& /*own*/,
                      const Belongings& wrong) {
  return client.Ask(kKind, {}, kKind == Kind::kOpenModelFile ? wrong.model : wrong.binding)
      .status();
}

template <Handle Belongings::*kHandle>
absl::Status Release(const SummingClient& client, const Belongings& /*own*/,
                     const Belongings& wrong) {
  return client.control->Release(wrong.*kHandle);
}

const Use kUses[] = {
    AskAbout<Kind::kOpenNotifier>,
    AskAbout<Kind::kOpenRealtimeDoorbell>,
    AskAbout<Kind::kCancel>,
    AskAbout<Kind::kOpenGate>,
    AskAbout<Kind::kOpenModelFile>,
    Release<&Belongings::model>,
    Release<&Belongings::buffer>,
    Release<&Belongings::file>,
    Release<&Belongings::stream>,
    Release<&Belongings::binding>,
    [](auto& client, auto&, auto& wrong) { return client.Run(wrong.binding); },
    [](auto& client, auto&, auto& wrong) {
      return client.control->Load({.file = wrong.file}).status();
    },
    [](auto& client, auto& own, auto& wrong) {
      return client.BindSumming(wrong.model, own.buffer).status();
    },
    [](auto& client, auto& own, auto& wrong) {
      return client.BindSumming(own.model, wrong.buffer).status();
    },
    [](auto& client, auto& own, auto& wrong) {
      return client.BindSumming(own.model, own.buffer, {wrong.stream}).status();
    },
    [](auto& client, auto&, auto& wrong) { return client.control->Plan(wrong.model, {}).status(); },
    [](auto& client, auto& own, auto& wrong) {
      return client.control->Plan(own.model, {}, wrong.stream).status();
    },
    [](auto& client, auto&, auto& wrong) {
      return client.control->Infer(wrong.model, {}).status();
    },
    [](auto& client, auto& own, auto& wrong) {
      return client.control->Infer(own.model, {}, {wrong.stream}).status();
    },
    [](auto& client, auto&, auto& wrong) {
      return client.control->Explain(wrong.model, {}, 0).status();
    },
    [](auto& client, auto&, auto& wrong) {
      return client.control->OpenStream(wrong.model, {}).status();
    },
    [](auto& client, auto&, auto& wrong) {
      return client.control->GetStream(wrong.stream).status();
    },
    [](auto& client, auto&, auto& wrong) { return client.control->ResetStream(wrong.stream); }};

void ExpectInOrder(const SummingClient& client, const Belongings& own) {
  EXPECT_TRUE(own.tensors().IsUnwritten());
  EXPECT_EQ(client.Run(own.binding), absl::OkStatus());
  EXPECT_TRUE(own.tensors().IsRight());
  for (const Handle handle : own.all())
    EXPECT_EQ(client.control->Release(handle), absl::OkStatus());
}

void MisuseHandles(Site& site, Dice& dice) {
  const SummingClient client(site);
  const SummingClient neighbour(site);
  const Belongings departed{SummingClient(site)};
  const Belongings released(client);
  for (const Handle handle : released.all()) ASSERT_TRUE(client.control->Release(handle).ok());
  const Belongings foreign(neighbour);
  const Belongings own(client);
  const Belongings* const wrong[] = {&departed, &released, &foreign};
  // A round is longer than the grid, so it covers it wherever it begins.
  const int64_t first = dice.Between(0, 1000);
  for (int64_t cell = first; cell < first + kMisusesInARound; ++cell) {
    const size_t whose = cell % std::size(wrong);
    const size_t use = cell / std::size(wrong) % std::size(kUses);
    const absl::Status status = kUses[use](client, own, *wrong[whose]);
    ASSERT_TRUE(absl::IsNotFound(status)) << "use " << use << " of set " << whose << ": " << status;
  }
  EXPECT_TRUE(departed.tensors().IsUnwritten() && released.tensors().IsUnwritten());
  ExpectInOrder(neighbour, foreign);
  ExpectInOrder(client, own);
}

void ReleaseInFlight(const SummingClient& client, Dice& dice) {
  const Belongings own(client, /*on_the_stream=*/dice.OneIn(2));
  const UniqueFd notifier = client.Open(Kind::kOpenNotifier, own.binding);
  own.tensors().Prepare(dice.OneIn(2) ? Summing::kEndless : dice.Between(1, 500));
  std::vector<Handle> handles = own.all();
  std::shuffle(handles.begin(), handles.end(), dice.engine);
  client.ring->Push({own.binding, 0, ring::kNotify});
  for (const Handle handle : handles) ASSERT_EQ(client.control->Release(handle), absl::OkStatus());

  // The release may have overtaken the entry, which is then refused.
  const absl::Status status = client.Await(0);
  const bool is_refused = absl::IsNotFound(status);
  EXPECT_TRUE(status.ok() ? own.tensors().IsRight() : is_refused || absl::IsCancelled(status))
      << status;
  // The daemon's end closes with the binding.
  int results = 0;
  for (char byte = 0; recv(notifier.get(), &byte, 1, 0) == 1;) ++results;
  EXPECT_EQ(results, is_refused ? 0 : 1);
}

void Round(Site& site, Dice& dice) {
  MisuseHandles(site, dice);
  const SummingClient client(site);
  for (int64_t count = 0; count < kReleasesInARound; ++count) ReleaseInFlight(client, dice);
}

const SoakFault kFault("wrong and released handles", Round);

TEST(Handles, GiveNothingOnceStaleOrToAnotherClientAndLastThroughTheirRuns) {
  Dice dice = SeededDice();
  Site site;
  for (int64_t done = 0; done < Count(1000, 100'000) && !HasFailure(); done += kMisusesInARound) {
    Round(site, dice);
    ASSERT_TRUE(site.Recovers());
  }
}

}  // namespace
}  // namespace nnmux::testing
