#include "daemon/core/loans.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "daemon/config/units.h"

namespace nnmux {
namespace {

// Keeps a sweep to a few milliseconds for each tenant, however small its buffers.
constexpr uint64_t kMostLoans = 4096;

}  // namespace

Loans::Loans() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

absl::StatusOr<Loans::Reservation> Loans::Reserve(const std::string& tenant, uint64_t bytes,
                                                  uint64_t limit) {
  std::unique_lock lock(mutex_);
  const auto fits = [&] {
    const Total total = LentOrReserved(tenant);
    return total.count < kMostLoans && bytes <= limit - std::min(total.bytes, limit);
  };
  if (!fits() || loans_.size() > 2 * count_after_sweep_) NNMUX_RETURN_IF_ERROR(ForgetFreed());
  if (fits()) {
    const auto entry = reserved_.insert(reserved_.end(), {tenant, bytes});
    lock.unlock();
    return Reservation(nullptr, [this, entry](const void*) {
      const std::lock_guard releasing(mutex_);
      reserved_.erase(entry);
    });
  }
  const Total total = LentOrReserved(tenant);
  return OverLimit("over the limit of ", FormatSize(limit), " (mapped_memory) or ", kMostLoans,
                   " dma-bufs from the daemon for one tenant: ", total.count, " of them, of ",
                   FormatSize(total.bytes), ", are still open or mapped somewhere, and ",
                   FormatSize(bytes), " more was asked for");
}

absl::Status Loans::Record(const std::string& tenant, int fd, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  epoll_event event = {.data = {.u64 = next_id_}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
    return ErrnoStatus("tracking a dma-buf");
  loans_[next_id_++] = {tenant, bytes};
  ++totals_[tenant].count;
  totals_[tenant].bytes += bytes;
  return absl::OkStatus();
}

Loans::Total Loans::LentOrReserved(const std::string& tenant) {
  Total total = totals_[tenant];
  for (const Loan& loan : reserved_) {
    if (loan.tenant == tenant) total = {total.count + 1, total.bytes + loan.bytes};
  }
  return total;
}

absl::Status Loans::ForgetFreed() {
  std::ifstream listing(Cat("/proc/self/fdinfo/", epoll_.get()));
  if (!listing) return ErrnoStatus("listing the dma-bufs that clients hold");
  std::map<uint64_t, Loan> held;
  constexpr std::string_view kField = "data:";
  for (std::string line; std::getline(listing, line);) {
    const size_t at = line.find(kField);
    if (at == std::string::npos) continue;
    held.insert(loans_.extract(std::strtoull(line.c_str() + at + kField.size(), nullptr, 16)));
  }
  loans_ = std::move(held);
  count_after_sweep_ = loans_.size();
  totals_.clear();
  for (const auto& [id, loan] : loans_) {
    ++totals_[loan.tenant].count;
    totals_[loan.tenant].bytes += loan.bytes;
  }
  return absl::OkStatus();
}

}  // namespace nnmux
