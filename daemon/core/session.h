#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/core/chains.h"
#include "daemon/core/quota.h"
#include "daemon/core/tenant.h"
#include "daemon/core/waiter.h"
#include "daemon/models/model_store.h"
#include "exec/inheriting_mutex.h"
#include "shm/buffer.h"
#include "shm/fault_guard.h"
#include "shm/ring.h"

namespace nnmux {

// Never 0, and never used twice in the daemon's life, so a stale or foreign one names nothing.
using Handle = uint64_t;

struct HeldModel {
  static constexpr char kKind[] = "model";

  Charge charge;
  std::shared_ptr<const CompiledModel> model;
  std::string label;
  bool is_upload = false;  // If so, the client has shown that it may read the model's files.
};

struct HeldBuffer {
  static constexpr char kKind[] = "buffer";

  Charge charge;
  std::unique_ptr<Buffer> buffer;
  // These two are for a dma-buf.
  std::unique_ptr<FaultGuard> guard;
  TenantWaiters waiters;
};

// A model's file, between the fd channel and LoadModel.
struct HeldFile {
  static constexpr char kKind[] = "file";

  Charge charge;
  SealedFile file;
};

class Binding;
class Stream;

using Held =
    std::variant<std::shared_ptr<HeldModel>, std::shared_ptr<HeldBuffer>, std::shared_ptr<HeldFile>,
                 std::shared_ptr<Binding>, std::shared_ptr<Stream>>;

// One client: the owner of its handles. Thread-safe.
class Session {
 public:
  // `ring` is null for a session that gRPC opened.
  static absl::StatusOr<std::shared_ptr<Session>> Create(Peer peer,
                                                         std::unique_ptr<ring::Consumer> ring);

  absl::StatusOr<Handle> Add(Held held);

  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> Find(Handle handle) const {
    const std::lock_guard lock(mutex_);
    const auto found = held_.find(handle);
    if (found == held_.end() || !std::holds_alternative<std::shared_ptr<T>>(found->second)) {
      return UnknownHandle(T::kKind, handle);
    }
    return std::get<std::shared_ptr<T>>(found->second);
  }

  // Cancels a binding's run. The object lives on while a binding or a run uses it.
  absl::Status Release(Handle handle);
  // Cancels every run and refuses new handles. Returns the old ones, which can be slow to destroy.
  std::vector<Held> Close();
  bool closed() const { return closed_; }

  std::vector<std::shared_ptr<const HeldModel>> Models() const;

  Charge NewCharge() const { return Charge(account_); }
  const Account& account() const { return *account_; }
  const std::shared_ptr<TimeAccount>& cpu_time() const { return cpu_time_; }
  uint64_t id() const { return id_; }
  const Peer& peer() const { return peer_; }
  const std::string& process_name() const { return process_name_; }
  const std::string& token() const { return token_; }
  ring::Consumer* ring() const { return ring_.get(); }
  Chains& chains() { return chains_; }

  // Ring entries refused since the last release. A release can race with one honest entry.
  std::atomic<uint32_t> refused_entries = 0;

 private:
  Session(Peer peer, std::string token, Charge charge, std::unique_ptr<ring::Consumer> ring);

  static absl::Status UnknownHandle(std::string_view kind, Handle handle);

  const uint64_t id_;
  const Peer peer_;
  const std::string process_name_;
  const std::string token_;
  const std::shared_ptr<Account> account_;
  const std::shared_ptr<TimeAccount> cpu_time_;
  const Charge charge_;
  const std::unique_ptr<ring::Consumer> ring_;
  Chains chains_;

  mutable InheritingMutex mutex_;  // Realtime threads look bindings up.
  absl::flat_hash_map<Handle, Held> held_;
  std::atomic<bool> closed_ = false;
};

}  // namespace nnmux
