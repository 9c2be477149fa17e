#include "client/cli/data/picture.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <stb/stb_image_write.h>

#include "tests/cli/arrays.h"

namespace nnmux::cli {
namespace {

using enum ElementType;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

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

std::vector<double> Convert(const std::string& file, const Port& port,
                            const PictureOptions& options = {}) {
  return Values(PictureToInput(file, port, options).value());
}

Port Input(ElementType type, const Shape& shape) { return {.type = type, .shape = shape}; }

TEST(PictureTest, ReadsEachFormatAndRefusesItCut) {
  for (const Format format : {kPng, kBmp, kJpeg}) {
    const std::string file = Encode(format, 9, 3, std::vector<uint8_t>(9 * 9 * 3, 77));
    const Port port = Input(kUint8, {1, 5, 5, 3});
    EXPECT_TRUE(IsPicture(file));
    EXPECT_THAT(Convert(file, port), Each(DoubleNear(77, 1)));
    // The last bytes are a checksum or padding.
    for (size_t size = 0; size + 4 < file.size(); ++size) {
      EXPECT_FALSE(PictureToInput(file.substr(0, size), port, {}).ok()) << format << " " << size;
    }
  }
}

TEST(PictureTest, PutsChannelsWhereTheShapeHasThem) {
  EXPECT_THAT(Convert(TwoPixels(), Input(kUint8, {1, 3, 1, 2})),
              ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_THAT(Convert(TwoPixels(), Input(kUint8, {1, 1, 2, 3})),
              ElementsAre(10, 20, 30, 40, 50, 60));
  EXPECT_THAT(Convert(TwoPixels(), Input(kUint8, {1, 2, 3}), {.bgr = true}),
              ElementsAre(30, 20, 10, 60, 50, 40));
}

TEST(PictureTest, OpenExtentsAreThePictures) {
  const auto shape = [](const Shape& declared) {
    return PictureToInput(TwoPixels(), Input(kFloat32, declared), {}).value().shape;
  };
  EXPECT_THAT(shape({-1, -1, -1, -1}), ElementsAre(1, 3, 1, 2));
  EXPECT_THAT(shape({-1, -1, -1, 3}), ElementsAre(1, 1, 2, 3));
  EXPECT_THAT(shape({-1, 8, 8, -1}), ElementsAre(1, 8, 8, 3));
}

TEST(PictureTest, ConvertsGreyAndAlpha) {
  const Port colour = Input(kUint8, {1, 1, 1, 3});
  EXPECT_THAT(Convert(Encode(kPng, 1, 1, {9}), colour), ElementsAre(9, 9, 9));
  EXPECT_THAT(Convert(Encode(kPng, 1, 4, {1, 2, 3, 4}), colour), ElementsAre(1, 2, 3));
  EXPECT_THAT(Convert(Encode(kPng, 1, 3, {0, 255, 0}), Input(kUint8, {1, 1, 1, 1})),
              ElementsAre(149));
}

TEST(PictureTest, ResizesWithHalfPixelCentres) {
  EXPECT_THAT(Convert(Encode(kPng, 1, 1, {0, 100}), Input(kUint8, {1, 4, 1})),
              ElementsAre(0, 25, 75, 100));
  EXPECT_THAT(Convert(Encode(kPng, 4, 1, {0, 10, 20, 50}), Input(kUint8, {1, 1, 1, 2})),
              ElementsAre(5, 35));
}

TEST(PictureTest, AppliesMeanAndScale) {
  const std::string file = Encode(kPng, 1, 3, {0, 51, 255});
  const Port port = Input(kFloat32, {1, 1, 1, 3});
  EXPECT_THAT(Convert(file, port), Pointwise(DoubleNear(1e-7), {0., .2, 1.}));
  EXPECT_THAT(Convert(file, port, {.mean = {1}, .scale = {2, 1, .5}}), ElementsAre(-2, 50, 127));
  EXPECT_THAT(Refusal(PictureToInput(file, port, {.mean = {1, 2}})), HasSubstr("--mean has 2"));
}

TEST(PictureTest, QuantisedInputsGetPixelsUnlessToldOtherwise) {
  const std::string file = Encode(kPng, 1, 3, {0, 50, 255});
  const Port port{.type = kInt8, .shape = Shape{1, 1, 1, 3}, .scale = .5, .zero_point = 3};
  EXPECT_THAT(Convert(file, port), ElementsAre(-128, -78, 127));
  EXPECT_THAT(Convert(file, port, {.mean = {10}, .scale = {1}}), ElementsAre(-17, 83, 127));
}

TEST(PictureTest, RefusesInputsThatAreNotPictures) {
  for (const Shape& shape : {Shape{1, 640}, Shape{1, 8, 8, 8}, Shape{2, 3, 8, 8}}) {
    EXPECT_THAT(Refusal(PictureToInput(TwoPixels(), Input(kFloat32, shape), {})),
                HasSubstr("does not fit float32" + ToString(shape)));
  }
}

}  // namespace
}  // namespace nnmux::cli
