#include "client/cli/data/picture.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <stb/stb_image_write.h>

#include "tests/cli/arrays.h"

namespace nnmux::cli {
namespace {

using enum ElementType;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

enum Format { kPng, kBmp, kJpeg };

std::string Encode(Format format, int width, int channels, const std::vector<uint8_t>& pixels) {
  std::string file;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  const int height = static_cast<int>(pixels.size()) / width / channels;
  const uint8_t* data = pixels.data();
  if (format == kPng) stbi_write_png_to_func(append, &file, width, height, channels, data, 0);
  if (format == kBmp) stbi_write_bmp_to_func(append, &file, width, height, channels, data);
  if (format == kJpeg) stbi_write_jpg_to_func(append, &file, width, height, channels, data, 95);
  return file;
}

std::string TwoPixels() { return Encode(kPng, 2, 3, {10, 20, 30, 40, 50, 60}); }

std::vector<uint8_t> Pixels(const std::string& file, const Port& port) {
  const std::string bytes = PictureToInput(file, port, {}).value().bytes;
  return {bytes.begin(), bytes.end()};
}

Port PortOf(ElementType type, const Shape& shape) { return {.type = type, .shape = shape}; }

TEST(PictureTest, ReadsEachFormatAndRefusesItCut) {
  for (const Format format : {kPng, kBmp, kJpeg}) {
    const std::string file = Encode(format, 9, 3, std::vector<uint8_t>(9 * 9 * 3, 77));
    const Port port = PortOf(kUint8, {1, 5, 5, 3});
    EXPECT_TRUE(IsPicture(file));
    EXPECT_THAT(Pixels(file, port), Each(AllOf(Ge(76), Le(78))));
    // The last bytes are a checksum or padding.
    for (size_t size = 0; size + 4 < file.size(); ++size) {
      EXPECT_FALSE(PictureToInput(file.substr(0, size), port, {}).ok()) << format << " " << size;
    }
  }
}

TEST(PictureTest, DescribesItsPixelsAsAFrame) {
  const auto input = PictureToInput(TwoPixels(), PortOf(kUint8, {1, 8, 8, 3}),
                                    {.mean = {1}, .scale = {2, 1, .5}, .bgr = true});
  const nnmux_frame& frame = input.value().frame.value();
  EXPECT_THAT(input->bytes, ElementsAre(10, 20, 30, 40, 50, 60));
  EXPECT_EQ(std::tuple(frame.format, frame.width, frame.height, frame.layout, frame.bgr),
            std::tuple(NNMUX_RGB, 2U, 1U, NNMUX_NHWC, 1));
  EXPECT_EQ(frame.mean.count, 1);
  EXPECT_THAT(frame.scale.values, ElementsAre(2, 1, .5, 0));
  EXPECT_THAT(Refusal(PictureToInput(TwoPixels(), PortOf(kUint8, {3, 1, 2}), {.mean = {1, 2}})),
              HasSubstr("--mean has 2"));
}

TEST(PictureTest, OpenExtentsAreThePictures) {
  const auto shape = [](const Shape& declared) {
    return PictureToInput(TwoPixels(), PortOf(kFloat32, declared), {}).value().shape;
  };
  EXPECT_THAT(shape({-1, -1, -1, -1}), ElementsAre(1, 3, 1, 2));
  EXPECT_THAT(shape({-1, -1, -1, 3}), ElementsAre(1, 1, 2, 3));
  EXPECT_THAT(shape({-1, 8, 8, -1}), ElementsAre(1, 8, 8, 3));
}

TEST(PictureTest, ConvertsGreyAndAlpha) {
  const Port colour = PortOf(kUint8, {1, 1, 1, 3});
  EXPECT_THAT(Pixels(Encode(kPng, 1, 1, {9}), colour), ElementsAre(9, 9, 9));
  EXPECT_THAT(Pixels(Encode(kPng, 1, 4, {1, 2, 3, 4}), colour), ElementsAre(1, 2, 3));
  EXPECT_THAT(Pixels(Encode(kPng, 1, 3, {0, 255, 0}), PortOf(kUint8, {1, 1, 1, 1})),
              ElementsAre(149));
}

TEST(PictureTest, RefusesInputsThatAreNotPictures) {
  for (const Shape& shape : {Shape{1, 640}, Shape{1, 8, 8, 8}, Shape{2, 3, 8, 8}}) {
    EXPECT_THAT(Refusal(PictureToInput(TwoPixels(), PortOf(kFloat32, shape), {})),
                HasSubstr("does not fit float32" + ToString(shape)));
  }
}

}  // namespace
}  // namespace nnmux::cli
