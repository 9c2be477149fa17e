#pragma once

#include "backends/neuron/compilation.h"
#include "backends/vendor/owner_thread.h"
#include "base/aligned_bytes.h"

namespace nnmux::neuron {

// Runs a compilation, always on the same execution, whose ports are bound again only when they
// move. A tensor that lies in a dma-buf is used in place, and any other is copied through a pool.
class Runner {
 public:
  Runner(const Driver& driver, const Compilation& compilation);
  ~Runner();

  size_t pool_bytes() const { return pool_bytes_; }

  // Where a port's tensor is in a request, and how many bytes from there on are its own.
  struct Place {
    std::byte* data;
    size_t room;
  };
  // The caller holds it from filling places() until Run() returns, as the adapter runs one
  // execution of a compilation at a time.
  InheritingMutex& mutex() { return mutex_; }
  // For the caller to fill before each run, in the order of Compilation::ports().
  std::vector<Place>& places() { return places_; }

  absl::Status Run(const Request& request);

 private:
  struct Registration;
  struct Binding {
    bool operator==(const Binding&) const = default;

    const Registration* memory = nullptr;  // Null for the pool.
    size_t offset = 0;
  };

  bool is_output(size_t port) const { return port >= compilation_.program().inputs.size(); }
  std::unique_ptr<Registration> Register(const Buffer& buffer) const;
  // Those whose buffers have gone, or `all`.
  void Unregister(bool all);
  void TidyLater();
  Binding Locate(const Request& request, size_t port);
  absl::Status MakePool();
  absl::Status Bind(bool uses_clients_memory);
  absl::Status Copy(bool outputs);
  absl::Status Compute(bool uses_clients_memory);

  const Driver& driver_;
  const Compilation& compilation_;
  std::vector<Place> places_;
  std::vector<size_t> pool_offsets_;
  size_t pool_bytes_ = 0;

  // The pool is a registered dma-buf, or else private memory.
  std::unique_ptr<Buffer> pool_buffer_;
  std::unique_ptr<Registration> pool_memory_;
  AlignedBytes private_pool_;
  std::byte* pool_ = nullptr;
  std::vector<std::unique_ptr<Registration>> imports_;

  // It goes before any memory that it has ever been bound to.
  Owned<NeuronExecution> execution_;
  uint8_t flush_hint_ = kFlushAll;
  std::vector<Binding> wanted_;
  std::vector<std::optional<Binding>> bound_;

  InheritingMutex mutex_;
  int64_t last_run_ns_ = 0;
  bool will_tidy_ = false;
  std::optional<vendor::OwnerThread> tidier_;  // From the first import on.
};

}  // namespace nnmux::neuron
