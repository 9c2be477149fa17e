#include "daemon/monitor/ledger.h"

#include <algorithm>

namespace nnmux {
namespace {

// A tenant's totals for a model are forgotten by its own use of others, never by whether the model
// is still loaded, which could be another tenant's doing.
constexpr size_t kMostModelsInBook = 256;
// Spreads a sweep's cost over at least this many new tallies.
constexpr size_t kFewestBetweenSweeps = 32;

void ForgetOldestModels(TenantBook& book) {
  while (book.models.size() > kMostModelsInBook) {
    book.models.erase(
        std::min_element(book.models.begin(), book.models.end(), [](const auto& a, const auto& b) {
          return a.second.last_request < b.second.last_request;
        }));
  }
}

}  // namespace

void Usage::Add(const Usage& other) {
  counts.Add(other.counts);
  queued += other.queued;
  running += other.running;
  oldest_submitted_ns = std::min(oldest_submitted_ns, other.oldest_submitted_ns);
}

void TenantBook::Add(const Tally& tally, const std::string& model_label) {
  const int64_t submitted_ns = tally.submitted_ns;
  const uint64_t request = tally.request;
  const Priority latest_priority = tally.priority;
  if (request == 0) return;

  const Source& source = *tally.source;
  Model& model = models[source.model_id];
  model.last_request = std::max(model.last_request, request);
  Client& client = clients[source.client];
  if (request > client.request) {
    client.request = request;
    client.priority = latest_priority;
    client.model = source.model;
  }
  for (const Priority priority : kPriorities) {
    Usage usage{tally.counts[priority]};
    if (priority != latest_priority && usage.counts.empty()) continue;
    if (priority == latest_priority && submitted_ns != 0) {
      ++(tally.started ? usage.running : usage.queued);
      usage.oldest_submitted_ns = submitted_ns;
    }
    client.usage.Add(usage);
    model.usage.Add(usage);
    series[{source.device, priority, model_label}].Add(usage);
  }
}

std::shared_ptr<Tally> Ledger::Open(Source source, std::weak_ptr<const void> tenant,
                                    std::weak_ptr<const void> client) {
  auto tally = std::make_shared<Tally>(std::move(source));
  const Source& opened = *tally->source;
  const std::lock_guard lock(mutex_);
  if (tallies_.size() >= sweep_at_) Sweep();
  BookOf(opened.tenant, std::move(tenant)).clients[opened.client].life = std::move(client);
  if (opened.model_is_named && model_labels_.size() < kMostModelLabels) {
    model_labels_.insert(opened.model);
  }
  return tallies_.emplace_back(std::move(tally));
}

void Ledger::Enrol(const std::string& tenant, std::weak_ptr<const void> life) {
  const std::lock_guard lock(mutex_);
  BookOf(tenant, std::move(life));
}

TenantBook& Ledger::BookOf(const std::string& tenant, std::weak_ptr<const void> life) {
  TenantBook& book = books_[tenant];
  if (book.label.empty())
    book.label = ++tenants_seen_ <= kMostTenantLabels ? tenant : kOverflowLabel;
  book.life = std::move(life);
  return book;
}

std::map<std::string, TenantBook> Ledger::Read(const std::optional<std::string>& tenant) {
  std::map<std::string, TenantBook> books;
  const std::lock_guard lock(mutex_);
  Sweep();
  for (const auto& [name, book] : books_) {
    if (!tenant || name == *tenant) books.emplace(name, book);
  }
  for (const std::shared_ptr<Tally>& tally : tallies_) {
    const auto found = books.find(tally->source->tenant);
    if (found != books.end()) found->second.Add(*tally, ModelLabel(*tally->source));
  }
  return books;
}

std::vector<TraceEvent> Ledger::Unfinished() const {
  std::vector<TraceEvent> requests;
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Tally>& tally : tallies_) {
    const int64_t submitted_ns = tally->submitted_ns;
    if (submitted_ns == 0) continue;
    requests.push_back({.request = tally->request,
                        .begin = submitted_ns,
                        .end = INT64_MAX,
                        .priority = tally->priority,
                        .kind = TraceEvent::Kind::kUnfinished,
                        .source = tally->source});
  }
  return requests;
}

std::string Ledger::ModelLabel(const Source& source) const {
  if (!source.model_is_named) return kUploadedLabel;
  return model_labels_.contains(source.model) ? source.model : kOverflowLabel;
}

void Ledger::Sweep() {
  std::set<const TenantBook*> in_use;
  std::erase_if(tallies_, [&](const std::shared_ptr<Tally>& tally) {
    TenantBook& book = books_.at(tally->source->tenant);
    const bool closed = tally->closed;
    if (closed) book.Add(*tally, ModelLabel(*tally->source));
    if (!closed) in_use.insert(&book);
    return closed;
  });
  sweep_at_ = 2 * tallies_.size() + kFewestBetweenSweeps;

  for (auto next = books_.begin(); next != books_.end();) {
    auto& [name, book] = *next;
    std::erase_if(book.clients, [](const auto& entry) { return entry.second.life.expired(); });
    ForgetOldestModels(book);
    if (name.empty() || book.label != kOverflowLabel || !book.life.expired() ||
        in_use.contains(&book)) {
      ++next;
      continue;
    }
    TenantBook& departed = books_[""];
    departed.label = kOverflowLabel;
    for (const auto& [series, usage] : book.series) departed.series[series].Add(usage);
    next = books_.erase(next);
  }
}

}  // namespace nnmux
