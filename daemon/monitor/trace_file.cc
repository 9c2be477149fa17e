#include "daemon/monitor/trace_file.h"

namespace nnmux {

// The format knows only processes and their threads, whose numbers must all differ.
TraceFile::Track TraceFile::FindTrack(const std::string& group, const std::string& name) {
  int& group_id = groups_[group];
  if (group_id == 0) {
    group_id = ++last_id_;
    Add({group_id, group_id}, {{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", group}}}});
  }
  int& id = tracks_[{group_id, name}];
  if (id == 0) {
    id = ++last_id_;
    Add({group_id, id}, {{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", name}}}});
  }
  return {group_id, id};
}

void TraceFile::AddSlice(Track track, const char* category, const std::string& name, Interval time,
                         Json arguments) {
  Json event = {{"ph", "X"},
                {"cat", category},
                {"name", name},
                {"ts", Microseconds(time.begin)},
                {"dur", Microseconds(time.length())}};
  if (!arguments.is_null()) event["args"] = std::move(arguments);
  Add(track, std::move(event));
}

void TraceFile::AddMark(Track track, const char* name, int64_t time) {
  Add(track,
      {{"ph", "i"}, {"cat", "mark"}, {"name", name}, {"ts", Microseconds(time)}, {"s", "t"}});
}

void TraceFile::Add(Track track, Json event) {
  event["pid"] = track.group;
  event["tid"] = track.id;
  text_ += std::exchange(separator_, ",\n");
  text_ += Dump(event);
}

std::string TraceFile::Finish(const Json& other_data) && {
  text_ += "\n],\"otherData\":" + Dump(other_data) + "}\n";
  return std::move(text_);
}

}  // namespace nnmux
