// The layout of the models folder, its settings, and who may manage it.
#include <sys/stat.h>

#include "tests/models/folder_fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;

TEST_F(FolderTest, ServesPlainFilesAndTheHighestVersion) {
  Write("plain.onnx", AddModel(1));
  Write("loud.ONNX", AddModel(2));
  Write("triton/9/model.onnx", AddModel(9));
  Write("triton/10/model.onnx", AddModel(10));
  Write("triton/11/notes.txt", "");
  Write("triton/latest/model.onnx", AddModel(99));
  Write("triton/config.pbtxt", "max_batch_size: 0");
  Write(".hidden.onnx", AddModel(3));
  Write("README.md", "");
  Serve();
  EXPECT_EQ(NumberAt(client_->ManageModels("list"), "/models"), 3);
  EXPECT_EQ(Shown("triton", "state"), "unloaded");
  EXPECT_EQ(Answer(client_->LoadNamed("plain")), 1);
  EXPECT_EQ(Answer(client_->LoadNamed("loud")), 2);
  EXPECT_EQ(Answer(client_->LoadNamed("triton")), 10);
  EXPECT_EQ(Shown("triton", "state"), "ready");
  EXPECT_EQ(Shown("triton", "version"), "10");
}

TEST_F(FolderTest, ServesAFileTheMomentItIsThere) {
  Serve();
  Write("new/1/model.onnx", AddModel(1));
  EXPECT_EQ(Answer(client_->LoadNamed("new")), 1);
}

TEST_F(FolderTest, StartsOnALowerVersionIfTheHighestIsBroken) {
  Write("m/1/model.onnx", AddModel(1));
  Write("m/2/model.onnx", "junk");
  Serve();
  EXPECT_EQ(Answer(client_->LoadNamed("m")), 1);
  EXPECT_THAT(Shown("m", "error"), HasSubstr("m/2/model.onnx"));
}

TEST_F(FolderTest, RefusesANameWithTwoMeanings) {
  Write("a.onnx", AddModel(1));
  Write("a/1/model.onnx", AddModel(2));
  Write("b/1/model.onnx", AddModel(1));
  Write("b/01/model.onnx", AddModel(2));
  Serve();
  for (const char* name : {"a", "b"}) {
    EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "both", [&] { client_->LoadNamed(name); }));
  }
  fs::remove(Path("a.onnx"));
  EXPECT_TRUE(ComesToShow("a", "state", "unloaded"));
  EXPECT_EQ(Answer(client_->LoadNamed("a")), 2);
}

TEST_F(FolderTest, KeepsExternalWeightsInsideTheModelsFolder) {
  Write("secret.bin", std::string(8, '\0'));
  Write("climbs/1/model.onnx", ExternalWeightsModel("../../secret.bin"));
  Write("absolute/1/model.onnx", ExternalWeightsModel(Path("secret.bin")));
  Write("links/1/model.onnx", ExternalWeightsModel("w.bin"));
  fs::create_symlink(Path("secret.bin"), Path("links/1/w.bin"));
  Serve();
  for (const char* name : {"climbs", "absolute", "links"}) {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "folder", [&] { client_->LoadNamed(name); })) << name;
  }
}

TEST_F(FolderTest, SurvivesOddEntries) {
  Write("good.onnx", AddModel(1));
  Write("bad\xff\n.onnx", "");
  ASSERT_EQ(mkfifo(Path("pipe.onnx").c_str(), 0600), 0);
  fs::create_symlink("loop.onnx", Path("loop.onnx"));
  Serve();
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "regular", [&] { client_->LoadNamed("pipe"); }));
  EXPECT_THROW(client_->LoadNamed("loop"), Error);
  EXPECT_EQ(NumberAt(client_->ManageModels("list"), "/models"), 4);
  EXPECT_EQ(Answer(client_->LoadNamed("good")), 1);
}

TEST_F(FolderTest, SettingsPreloadPinAndChooseAVersion) {
  Write("early.onnx", AddModel(1));
  Write("early.toml", "\xEF\xBB\xBF# From Windows\r\npreload = true\r\ndevice = 'npu,cpu'\r\n");
  Write("m/1/model.onnx", AddModel(2));
  Write("m/2/model.onnx", AddModel(3));
  Write("m/config.toml", "pinned = true\nversion = 1\n");
  Serve();
  EXPECT_TRUE(ComesToShow("early", "state", "ready"));
  EXPECT_TRUE(ComesToShow("m", "state", "ready"));
  EXPECT_EQ(Shown("m", "pinned"), "true");
  EXPECT_EQ(Answer(client_->LoadNamed("m")), 2);

  fs::remove(Path("m/config.toml"));
  EXPECT_TRUE(ComesToAnswer("m", 3));
  EXPECT_EQ(Shown("m", "pinned"), "false");
}

TEST_F(FolderTest, ReportsMistakesInSettingsWithTheirLines) {
  Write("m.onnx", AddModel(1));
  Write("m.toml", "pinned = true");
  Write("never.onnx", AddModel(2));
  Write("never.toml", "\nversion = 1");
  Serve();
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "never.toml:2", [&] { client_->LoadNamed("never"); }));
  ASSERT_EQ(Answer(client_->LoadNamed("m")), 1);
  const std::pair<const char*, const char*> mistakes[] = {
      {"\npined = true", "m.toml:2"},
      {"pinned = 'yes'", "m.toml:1: pinned"},
      {"\r\n\r\nidle_timeout = 'soon'", "m.toml:3: idle_timeout"},
      {"device = 'abacus'", "m.toml:1: device"},
      {"\n\n\npinned = ", "m.toml:4"},
  };
  for (const auto& [text, message] : mistakes) {
    Replace("m.toml", text);
    EXPECT_TRUE(ComesToShow("m", "error", message));
    EXPECT_THAT(process().Output(), HasSubstr(message));
    EXPECT_EQ(Shown("m", "pinned"), "true");
    EXPECT_EQ(Answer(client_->LoadNamed("m")), 1);
  }
  Replace("m.toml", "pinned = true");
  EXPECT_TRUE(ComesToShow("m", "error", "null"));
}

TEST_F(FolderTest, OrdinaryClientsOnlyLookAndSeeNoPaths) {
  Write("m.onnx", AddModel(1));
  Write("unset.onnx", AddModel(1));
  Write("unset.toml", "junk");
  fs::create_symlink("nowhere", Path("dangling.onnx"));
  Serve();
  for (const char* action : {"reload", "pin", "unpin", "suspend"}) {
    EXPECT_TRUE(
        Fails(NNMUX_PERMISSION_DENIED, action, [&] { client_->ManageModels(action, "m"); }));
  }
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "'dangling.onnx'", [&] { client_->LoadNamed("dangling"); }));
  EXPECT_THAT(client_->ManageModels("list"), HasSubstr("unset.toml:1"));
  EXPECT_THAT(client_->ManageModels("list"), Not(HasSubstr(folder_.path())));
  EXPECT_THAT(client_->ManageModels("show", "m"), Not(HasSubstr(folder_.path())));
  EXPECT_EQ(Shown("m", "path"), Path("m.onnx"));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "'eat'", [&] { admin_->ManageModels("eat", "m"); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "empty", [&] { admin_->ManageModels("pin"); }));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "'x'", [&] { admin_->ManageModels("reload", "x"); }));
}

TEST_F(FolderTest, ATenantIsShownOnlyItsOwnNames) {
  Write("ours.onnx", AddModel(1));
  Write("theirs.onnx", AddModel(2));
  Serve("[tenants.guest]\nsocket = 'guest.sock'\nmodels = ['our*']");
  const Client guest(folder_ / "guest.sock");
  EXPECT_THAT(guest.ManageModels("list"), HasSubstr("ours"));
  EXPECT_THAT(guest.ManageModels("list"), Not(HasSubstr("theirs")));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "no model", [&] { guest.ManageModels("show", "theirs"); }));
}

TEST_F(FolderTest, FollowsTheConfigurationToAnotherFolder) {
  Write("both.onnx", AddModel(1));
  Write("old.onnx", AddModel(2));
  folder_.Write("other/both.onnx", AddModel(3));
  Serve();
  const Bound bound(*client_, client_->LoadNamed("both"), {1});
  EXPECT_THAT(Reload("models.folder = 'absent'"), HasSubstr("absent"));
  EXPECT_EQ(Answer(client_->LoadNamed("old")), 2);

  Reload("models.folder = 'other'");
  EXPECT_TRUE(Eventually([&] { return bound.Run() == 3; }));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "'old'", [&] { client_->LoadNamed("old"); }));
  folder_.Write("other/both.onnx", AddModel(4));
  EXPECT_TRUE(Eventually([&] { return bound.Run() == 4; }));
}

}  // namespace
}  // namespace nnmux::testing
