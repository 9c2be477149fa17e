#include "daemon/monitor/timeline.h"

#include <gmock/gmock.h>

#include "daemon/monitor/json.h"

namespace nnmux {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Kind = TraceEvent::Kind;

// Times here are microseconds from the window's start.
class TimelineTest : public ::testing::Test {
 protected:
  using Who = std::shared_ptr<const Source>;

  static int64_t Time(int64_t microseconds) { return 1'000'000'007 + 1000 * microseconds; }
  static Who Client(const std::string& name, uint64_t id, const std::string& device = "cpu") {
    return std::make_shared<Source>(Source{.tenant = name + "-tenant",
                                           .client = id,
                                           .process = name,
                                           .model_id = name,
                                           .model = name + "-model",
                                           .device = device});
  }

  TraceEvent& Add(Kind kind, const Who& who, uint64_t request, int64_t begin, int64_t end) {
    return recording_.events.emplace_back(TraceEvent{
        .request = request, .begin = Time(begin), .end = Time(end), .kind = kind, .source = who});
  }

  // The camera waits for 100 us behind two others, runs, is preempted, and runs again.
  void AddContention() {
    Add(Kind::kSlice, batch_, 501, -50, 40);
    Add(Kind::kSlice, batch_, 501, 40, 90);
    Add(Kind::kSlice, index_, 502, 70, 100).core = 1;
    Add(Kind::kSlice, Client("elsewhere", 4, "npu"), 503, 0, 300);
    Add(Kind::kSlice, camera_, 777, 100, 150);
    Add(Kind::kSlice, camera_, 777, 120, 160).core = 1;
    Add(Kind::kSlice, camera_, 777, 180, 200);
    Add(Kind::kEnded, camera_, 777, 0, 202).missed = true;
  }

  // As "name begin+length".
  static std::vector<std::string> Slices(const Json& trace, const std::string& category) {
    std::vector<std::string> slices;
    for (const Json& event : trace.at("traceEvents")) {
      if (event.value("cat", "") != category) continue;
      slices.push_back(Cat(event.at("name").get<std::string>(), " ", event.at("ts").get<double>(),
                           "+", event.value("dur", 0.0)));
    }
    return slices;
  }

  Json Trace() const { return Json::parse(Timeline(recording_, std::nullopt)); }

  const Who camera_ = Client("camera", 1);
  const Who batch_ = Client("batch", 2);
  const Who index_ = Client("index", 3);
  Recording recording_ = {.window = {Time(0), Time(1000)}};
};

TEST_F(TimelineTest, NamesWhoHadTheDeviceDuringEachWait) {
  AddContention();
  const Json trace = Trace();
  EXPECT_THAT(Slices(trace, "request"), ElementsAre("MISSED camera-model 0+202"));
  EXPECT_THAT(Slices(trace, "wait"),
              ElementsAre("wait for batch #2: batch-model 0+100", "wait (device idle) 160+20"));
  EXPECT_THAT(Slices(trace, "run"), ElementsAre("run 100+60", "run 180+20"));
  EXPECT_THAT(Slices(trace, "mark"), ElementsAre("missed 202+0"));
  EXPECT_THAT(Slices(trace, "device"), ::testing::Contains("batch #2: batch-model 0+90"));

  const Json& worst = trace.at("otherData").at("worst").at(0);
  EXPECT_EQ(worst.at("wait_us"), 120);
  EXPECT_EQ(worst.at("idle_us"), 20);
  EXPECT_EQ(worst.at("delayed_by"), Json::parse(R"([
      {"client": "batch #2", "model": "batch-model", "tenant": "batch-tenant",
       "device_us": 90, "share": 0.75},
      {"client": "index #3", "model": "index-model", "tenant": "index-tenant",
       "device_us": 30, "share": 0.25}])"));
}

TEST_F(TimelineTest, ATenantSeesAllOthersAsOne) {
  AddContention();
  Add(Kind::kEnded, batch_, 501, -60, 90);
  const std::string text = Timeline(recording_, "camera-tenant");
  for (const char* secret : {"batch", "index", "elsewhere", "777"}) {
    EXPECT_THAT(text, Not(HasSubstr(secret)));
  }
  const Json trace = Json::parse(text);
  EXPECT_THAT(Slices(trace, "device"), ::testing::Contains("other 0+100"));
  EXPECT_EQ(trace.at("otherData").at("requests"), 1);
  EXPECT_EQ(trace.at("otherData").at("worst").at(0).at("delayed_by"),
            Json::parse(R"([{"client": "other", "device_us": 120, "share": 1}])"));
}

TEST_F(TimelineTest, ShowsARequestThatNeverEndsAndEachOnlyOnce) {
  Add(Kind::kUnfinished, camera_, 1, -500, 1'000'000);
  Add(Kind::kUnfinished, batch_, 2, 900, 1'000'000);
  Add(Kind::kEnded, batch_, 2, 900, 950);
  Add(Kind::kEnded, index_, 3, 1001, 1002);
  EXPECT_THAT(Slices(Trace(), "request"),
              ElementsAre("camera-model (unfinished) 0+1000", "batch-model 900+50"));
}

TEST_F(TimelineTest, OverlappingRequestsGetTracksOfTheirOwn) {
  Add(Kind::kEnded, camera_, 1, 0, 100);
  Add(Kind::kEnded, camera_, 2, 50, 150);
  Add(Kind::kEnded, camera_, 3, 100, 200);
  const Json trace = Trace();
  std::vector<int> tracks;
  for (const Json& event : trace.at("traceEvents")) {
    if (event.value("cat", "") == "request") tracks.push_back(event.at("tid"));
  }
  ASSERT_EQ(tracks.size(), 3);
  EXPECT_NE(tracks[0], tracks[1]);
  EXPECT_EQ(tracks[0], tracks[2]);
}

TEST_F(TimelineTest, AnEmptyRecordingIsATrace) { EXPECT_TRUE(Trace().at("traceEvents").empty()); }

}  // namespace
}  // namespace nnmux
