#include "daemon/models/model_proxy.h"

#include <algorithm>
#include <tuple>

#include "daemon/models/growth_charge.h"
#include "daemon/models/model_keeper.h"

namespace nnmux {
namespace {

// Exporters number dynamic dimensions afresh each time, so their names do not count.
bool SameDimension(const Dimension& a, const Dimension& b) { return a.extent == b.extent; }

bool SamePort(const Port& a, const Port& b) {
  if (std::tie(a.name, a.type, a.scale, a.zero_point) !=
      std::tie(b.name, b.type, b.scale, b.zero_point)) {
    return false;
  }
  if (!a.dimensions || !b.dimensions) return !a.dimensions && !b.dimensions;
  return std::ranges::equal(*a.dimensions, *b.dimensions, SameDimension);
}

// Holders go on using the initial values that they loaded, so those must agree too.
bool SameState(const ModelState& a, const ModelState& b) {
  return a.name == b.name && a.initial == b.initial;
}

bool SamePorts(const ModelInterface& a, const ModelInterface& b) {
  return std::ranges::equal(a.inputs, b.inputs, SamePort) &&
         std::ranges::equal(a.outputs, b.outputs, SamePort) &&
         std::ranges::equal(a.states, b.states, SameState);
}

}  // namespace

class ModelProxy::ProxyPlan final : public Plan, public std::enable_shared_from_this<ProxyPlan> {
 public:
  ProxyPlan(std::shared_ptr<const ModelProxy> owner, std::vector<Shape> shapes,
            std::shared_ptr<const PlanOutline> outline)
      : proxy(std::move(owner)), input_shapes(std::move(shapes)), outline_(std::move(outline)) {}

  ~ProxyPlan() override {
    const std::lock_guard lock(proxy->mutex_);
    proxy->plans_.erase(this);
  }

  const std::vector<std::optional<Shape>>& output_shapes() const override {
    return outline_->output_shapes;
  }
  size_t arena_bytes() const override { return outline_->arena_bytes; }
  size_t kept_bytes() const override { return outline_->kept_bytes; }
  std::unique_ptr<Execution> NewExecution() const override;

  // Starts `request`, now or when the model is awake. Never blocks.
  void Start(const std::shared_ptr<Seat>& seat, Request& request) const {
    if (seat->TryStart(request)) return;
    // Once the seat has the request, another thread may end it, and so destroy the caller.
    const std::shared_ptr<const ProxyPlan> self = shared_from_this();
    std::shared_ptr<Seat> waiting = seat;
    if (waiting->Keep(request)) {
      proxy->side_threads_.Post(proxy->payer_, [self, waiting] { self->WakeFor(waiting); });
    }
    proxy->keeper_.Attend(std::move(waiting));
  }

  const std::shared_ptr<const ModelProxy> proxy;
  const std::vector<Shape> input_shapes;
  mutable std::set<Seat*> seats;

 private:
  // Does nothing if the proxy has moved on from `version`, which filled the seat.
  absl::Status Fill(Seat& seat, const ModelVersion& version, const Executable& awake) const {
    NNMUX_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan, awake.Specialize(input_shapes));
    const std::lock_guard lock(proxy->mutex_);
    if (proxy->version_.get() == &version && seats.contains(&seat)) {
      seat.Replace(plan->NewExecution());
    }
    return absl::OkStatus();
  }

  void WakeFor(const std::shared_ptr<Seat>& seat) const {
    const std::shared_ptr<ModelVersion> version = proxy->version();
    const absl::StatusOr<ModelVersion::Awake> awake = version->Wake(*proxy->history_);
    const absl::Status status = awake.ok() ? Fill(*seat, *version, **awake) : awake.status();
    Request* const request = seat->EndFilling();
    if (request == nullptr) return;
    if (status.ok()) return Start(seat, *request);
    request->Complete(status);
  }

  const std::shared_ptr<const PlanOutline> outline_;
};

class ModelProxy::ProxyExecution final : public Execution {
 public:
  explicit ProxyExecution(std::shared_ptr<const ProxyPlan> plan)
      : plan_(std::move(plan)), seat_(std::make_shared<Seat>(plan_->proxy->keeper_.reaper())) {
    const std::lock_guard lock(plan_->proxy->mutex_);
    plan_->seats.insert(seat_.get());
    plan_->proxy->version_->AddSeat(*seat_);
  }

  ~ProxyExecution() override {
    const std::lock_guard lock(plan_->proxy->mutex_);
    plan_->seats.erase(seat_.get());
    plan_->proxy->version_->RemoveSeat(*seat_);
  }

  void Start(Request& request) override { plan_->Start(seat_, request); }
  void End() override { seat_->End(); }

  Seat& seat() { return *seat_; }

 private:
  const std::shared_ptr<const ProxyPlan> plan_;
  const std::shared_ptr<Seat> seat_;
};

std::unique_ptr<Execution> ModelProxy::ProxyPlan::NewExecution() const {
  auto execution = std::make_unique<ProxyExecution>(shared_from_this());
  const std::shared_ptr<ModelVersion> version = proxy->version();
  if (const ModelVersion::Awake awake = version->KeepAwake()) {
    // The backend has nearly always kept the plan. If this fails, the first run tries again.
    SideThreads::RunHere(proxy->payer_.get(),
                         [&] { Fill(execution->seat(), *version, *awake).IgnoreError(); });
  }
  return execution;
}

std::shared_ptr<ModelVersion> ModelProxy::version() const {
  const std::lock_guard lock(mutex_);
  return version_;
}

absl::StatusOr<std::shared_ptr<const PlanOutline>> ModelProxy::Outline(
    ModelVersion& version, const std::vector<Shape>& input_shapes) const {
  if (auto known = version.FindOutline(input_shapes)) return known;
  const auto plan = [&]() -> absl::StatusOr<std::shared_ptr<const PlanOutline>> {
    NNMUX_ASSIGN_OR_RETURN(const ModelVersion::Awake awake, version.Wake(*history_));
    const GrowthCharge charge(GrowthCharge::kPlan, payer_.get());
    NNMUX_ASSIGN_OR_RETURN(const auto planned, awake->Specialize(input_shapes));
    return version.AddOutline(input_shapes, *planned);
  };
  absl::StatusOr<std::shared_ptr<const PlanOutline>> outline;
  side_threads_.Run(payer_, [&] { outline = plan(); });
  // The plans that make way for this one leave holes in the heap that a larger one cannot use.
  keeper_.reaper().TrimSoon();
  return outline;
}

absl::StatusOr<std::shared_ptr<const Plan>> ModelProxy::Specialize(
    std::span<const Shape> input_shapes) const {
  std::vector<Shape> shapes(input_shapes.begin(), input_shapes.end());
  while (true) {
    const std::shared_ptr<ModelVersion> planned_for = version();
    NNMUX_ASSIGN_OR_RETURN(auto outline, Outline(*planned_for, shapes));
    const auto plan = std::make_shared<ProxyPlan>(shared_from_this(), shapes, std::move(outline));
    const std::lock_guard lock(mutex_);
    if (version_ != planned_for) continue;
    plans_.insert(plan.get());
    return plan;
  }
}

bool ModelProxy::MoveTo(const std::shared_ptr<ModelVersion>& next, const Executable& awake) {
  std::shared_ptr<ModelVersion> previous = version();  // Outlives the lock.
  if (previous == next) return true;
  if (!SamePorts(previous->interface(), next->interface())) return false;

  std::map<std::vector<Shape>, std::shared_ptr<const Plan>> replanned;
  const auto replan = [&](const std::vector<Shape>& shapes) {
    std::shared_ptr<const Plan>& plan = replanned[shapes];
    if (plan != nullptr) return plan.get();
    plan = awake.Specialize(shapes).value_or(nullptr);
    if (plan != nullptr) next->AddOutline(shapes, *plan);
    return plan.get();
  };

  // Only shapes that arrive during this first pass are planned with the lock held.
  std::unique_lock lock(mutex_);
  std::set<std::vector<Shape>> in_use;
  for (const ProxyPlan* plan : plans_) in_use.insert(plan->input_shapes);
  lock.unlock();
  for (const std::vector<Shape>& shapes : in_use) replan(shapes);
  lock.lock();
  for (const ProxyPlan* plan : plans_) {
    const Plan* successor = replan(plan->input_shapes);
    if (successor == nullptr || successor->output_shapes() != plan->output_shapes()) return false;
  }

  for (const ProxyPlan* plan : plans_) {
    for (Seat* seat : plan->seats) {
      version_->RemoveSeat(*seat);
      next->AddSeat(*seat);
      seat->Replace(replanned[plan->input_shapes]->NewExecution());
    }
  }
  version_ = next;
  return true;
}

}  // namespace nnmux
