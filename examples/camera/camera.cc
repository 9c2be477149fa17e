// Finds faces in a camera's frames. The driver's buffers go to the daemon as dma-bufs, and this
// program never touches a pixel. The model is UltraFace; docs/frames.md says where to get it.
//
//   build/examples/camera ultraface_rfb320.onnx [/dev/video0 [FRAMES]]
#include <cstdio>
#include <nnmux/nnmux.hpp>
#include <string>
#include <vector>

#include "v4l2_camera.h"

namespace {

// UltraFace gives two scores for each box, of which the second is for a face, and each box's
// corners as parts of its input's width and height.
void PrintBestFace(const nnmux::Binding& binding, const float* scores, const float* boxes) {
  const size_t count = binding.output_size(0) / (2 * sizeof(float));
  size_t best = 0;
  for (size_t box = 1; box < count; ++box) {
    if (scores[2 * box + 1] > scores[2 * best + 1]) best = box;
  }
  if (scores[2 * best + 1] < 0.7f) {
    std::puts("no face");
    return;
  }
  const nnmux_mapping map = binding.mapping(0);
  const auto x = [&](double part) { return part * map.width * map.scale_x + map.offset_x; };
  const auto y = [&](double part) { return part * map.height * map.scale_y + map.offset_y; };
  const float* box = boxes + 4 * best;
  std::printf("face %.2f from (%.0f, %.0f) to (%.0f, %.0f)\n", scores[2 * best + 1], x(box[0]),
              y(box[1]), x(box[2]), y(box[3]));
}

void FindFaces(const std::string& model_file, const std::string& device, int frames) {
  const nnmux::Client client;
  const nnmux::Model model = client.LoadFile(model_file);
  V4l2Camera camera(device, V4L2_PIX_FMT_YUYV, 1280, 720);

  nnmux::InputFrame frame = camera.frame();
  frame.fit = NNMUX_LETTERBOX;
  frame.mean = {1, {127}};
  frame.scale = {1, {1.f / 128}};

  // Each of the camera's buffers is bound once, and all share the outputs.
  const nnmux::Buffer scores = client.CreateBuffer(1 << 20);
  const nnmux::Buffer boxes = client.CreateBuffer(1 << 20);
  std::vector<nnmux::Binding> bindings;
  bindings.reserve(camera.dma_bufs().size());
  for (const int fd : camera.dma_bufs()) {
    const nnmux::Buffer pixels = client.ImportBuffer(fd);
    nnmux::Region input(pixels);
    input.frame = frame;
    bindings.push_back(model.Bind({input}, {nnmux::Region(scores), nnmux::Region(boxes)}));
  }

  for (int count = 0; count < frames; ++count) {
    const uint32_t filled = camera.Take();
    bindings[filled].Run();
    camera.GiveBack(filled);
    PrintBestFace(bindings[filled], scores.data<float>(), boxes.data<float>());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) {
    std::fprintf(stderr, "usage: %s ultraface_rfb320.onnx [DEVICE [FRAMES]]\n", argv[0]);
    return 2;
  }
  FindFaces(argv[1], argc > 2 ? argv[2] : "/dev/video0", argc > 3 ? std::stoi(argv[3]) : 100);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
