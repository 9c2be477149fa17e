// Adds up the meters, by client, by model and by tenant.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/monitor/meter.h"

namespace nnmux {

// The totals of some requests, and those of them that have not ended.
struct Usage {
  void Add(const Usage& other);

  Counts counts;
  int64_t queued = 0;
  int64_t running = 0;
  int64_t oldest_submitted_ns = INT64_MAX;
};

// What requests are told apart by in the metrics. Each part has a bounded set of values.
struct Series {
  auto operator<=>(const Series&) const = default;

  std::string device;
  Priority priority = Priority::kNormal;
  std::string model;
};

// All that one tenant has done.
struct TenantBook {
  struct Client {
    Usage usage;
    std::weak_ptr<const void> life;
    // Of its latest request.
    uint64_t request = 0;
    Priority priority = Priority::kNormal;
    std::string model;
  };
  struct Model {
    Usage usage;
    uint64_t last_request = 0;
  };

  // `tally` must be this tenant's.
  void Add(const Tally& tally, const std::string& model_label);

  std::string label;  // In the metrics.
  std::weak_ptr<const void> life;
  std::map<uint64_t, Client> clients;
  std::map<std::string, Model> models;  // By Source::model_id.
  std::map<Series, Usage> series;
};

// Its memory is bounded whatever clients come and go. Thread-safe, and not for pool threads.
class Ledger {
 public:
  // The first so many tenants and named models that it meets get labels of their own, for good.
  static constexpr size_t kMostTenantLabels = 32;
  static constexpr size_t kMostModelLabels = 64;
  static constexpr char kOverflowLabel[] = "(other)";
  static constexpr char kUploadedLabel[] = "(uploaded)";

  // The client's totals are kept for as long as `client` lives. The same goes for a tenant that has
  // no label, whose totals then pass to a book with an empty name.
  std::shared_ptr<Tally> Open(Source source, std::weak_ptr<const void> tenant,
                              std::weak_ptr<const void> client);
  // Gives a tenant that has not run anything a book, and so a label.
  void Enrol(const std::string& tenant, std::weak_ptr<const void> life);

  // The books as of now, by tenant: all, or those of `tenant` only.
  std::map<std::string, TenantBook> Read(const std::optional<std::string>& tenant);
  // The requests that have not ended, with no end.
  std::vector<TraceEvent> Unfinished() const;

 private:
  // These need the lock.
  TenantBook& BookOf(const std::string& tenant, std::weak_ptr<const void> life);
  std::string ModelLabel(const Source& source) const;
  void Sweep();

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Tally>> tallies_;
  size_t sweep_at_ = 0;
  // These hold only the tallies that have been closed and swept.
  std::map<std::string, TenantBook> books_;
  size_t tenants_seen_ = 0;
  std::set<std::string> model_labels_;
};

}  // namespace nnmux
