// Works out, from a recording, when each request ran and who had the device while it did not.
#pragma once

#include <cstdint>
#include <vector>

namespace nnmux {

struct Interval {
  int64_t length() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

// Adds `next` to disjoint intervals in order. None of them may begin after it.
void Unite(std::vector<Interval>& united, Interval next);
// What `united` leaves of `whole`.
std::vector<Interval> Gaps(Interval whole, const std::vector<Interval>& united);

// Who had a device during some waits.
struct Blame {
  struct Share {
    int holder = 0;
    int64_t device_ns = 0;
  };

  std::vector<Share> shares;  // Largest first.
  int64_t device_ns = 0;      // Their sum.
  int64_t idle_ns = 0;        // For how long nobody had any of the device.
};

// One device's time, by holder. Holders are small numbers.
class Occupancy {
 public:
  // In the order that they begin.
  void Add(Interval slice, int holder);

  Blame During(const std::vector<Interval>& waits);

 private:
  struct Slice {
    Interval time;
    int holder = 0;
    int64_t latest_end = 0;  // Of this and those before it.
  };

  std::vector<Slice> slices_;
  std::vector<int64_t> sums_;  // By holder, and all 0 between calls.
};

}  // namespace nnmux
