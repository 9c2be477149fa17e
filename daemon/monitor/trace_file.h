#pragma once

#include <map>
#include <string>

#include "daemon/monitor/delays.h"
#include "daemon/monitor/json.h"

namespace nnmux {

// Writes the JSON trace format, an event at a time. Times are nanoseconds from the trace's start.
class TraceFile {
 public:
  // The format has microseconds in floating point. Eighths of one are exact there, so slices that
  // touch are never read as overlapping, which Perfetto would not show.
  static constexpr int64_t kResolution = 125;

  struct Track {
    int group = 0;
    int id = 0;
  };

  // Makes the track, and its group, on first use.
  Track FindTrack(const std::string& group, const std::string& name);
  void AddSlice(Track track, const char* category, const std::string& name, Interval time,
                Json arguments);
  void AddMark(Track track, const char* name, int64_t time);

  std::string Finish(const Json& other_data) &&;

 private:
  void Add(Track track, Json event);

  std::string text_ = R"({"displayTimeUnit":"ms","traceEvents":[)";
  const char* separator_ = "\n";
  int last_id_ = 0;
  std::map<std::string, int> groups_;
  std::map<std::pair<int, std::string>, int> tracks_;
};

}  // namespace nnmux
