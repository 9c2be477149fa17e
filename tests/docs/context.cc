// What the manual's C++ takes for granted. test_programs.py supplies examples.inc.
#include <poll.h>

#include <cstdio>
#include <nnmux/nnmux.hpp>

// One example cancels its run, and has a deadline that a busy machine may miss.
#define BEGIN(name) \
  try {             \
    std::puts(name);
#define END                                                                              \
  }                                                                                      \
  catch (const nnmux::Error& error) {                                                    \
    if (error.code() != NNMUX_CANCELLED && error.code() != NNMUX_DEADLINE_MISSED) throw; \
  }

using namespace std::chrono_literals;

namespace {

constexpr size_t kImageBytes = 3 * 224 * 224 * sizeof(float);
constexpr size_t kScoreBytes = 1000 * sizeof(float);

struct Frame {
  explicit Frame(const nnmux::Client& client)
      : image(client.CreateBuffer(kImageBytes)), boxes(client.CreateBuffer(kScoreBytes)) {}

  nnmux::Buffer image;
  nnmux::Buffer boxes;
  std::optional<nnmux::Binding> binding;
};

void use(const float* /*scores*/) {}

}  // namespace

int main() {
  const nnmux::Client client;
  const nnmux::Model model = client.LoadFile("classifier.onnx");
  const nnmux::Dims shape = {1, 3, 224, 224};
  const std::vector<float> pixels(3 * 224 * 224);
  const std::vector<nnmux::TensorView> inputs = {nnmux::TensorView::Of(pixels, shape)};

  Frame frames[] = {Frame(client), Frame(client)};
  const nnmux::Buffer& boxes = frames[0].boxes;
  const std::vector<nnmux::Region> sources = {nnmux::Region(frames[0].image, shape)};
  const std::vector<nnmux::Region> targets = {nnmux::Region(boxes)};
  const nnmux::Binding binding = model.Bind(sources, targets);
  const nnmux::Binding detector = model.Bind(sources, targets);
  const nnmux::Binding tracker = model.Bind(sources, {nnmux::Region(frames[1].boxes)});

  const nnmux::Buffer camera = client.CreateBuffer(2304 * 1080 * 3 / 2);
  const int camera_fd = camera.fd();
  const int sync_file = -1;
  const double x_in_input = 0;

  const nnmux::Model silero = client.LoadFile("listener.onnx");
  const std::vector<float> samples(576);
  const std::vector<int64_t> rate = {16000};
  const nnmux::TensorView audio = nnmux::TensorView::Of(samples, {1, 576});
  const nnmux::TensorView sample_rate = nnmux::TensorView::Of(rate, {});

#include "examples.inc"
}
