// A V4L2 camera whose buffers are exported as dma-bufs. It uses the single-planar API, as USB
// cameras do.
#pragma once

#include <fcntl.h>
#include <linux/videodev2.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <nnmux/nnmux.hpp>
#include <string>
#include <system_error>
#include <vector>

class V4l2Camera {
 public:
  // Starts to capture. The driver picks the nearest format and size that it has, and the row
  // stride too if that is 0.
  V4l2Camera(const std::string& device, uint32_t fourcc, uint32_t width, uint32_t height,
             uint32_t stride = 0) {
    const int fd = open(device.c_str(), O_RDWR | O_CLOEXEC);
    if (fd < 0) throw std::system_error(errno, std::generic_category(), device);
    device_.fds.push_back(fd);
    v4l2_format format = {};
    format.type = kType;
    format.fmt.pix.width = width;
    format.fmt.pix.height = height;
    format.fmt.pix.pixelformat = fourcc;
    format.fmt.pix.field = V4L2_FIELD_NONE;
    format.fmt.pix.bytesperline = stride;
    Control(VIDIOC_S_FMT, "setting the camera's format", &format);
    format_ = format.fmt.pix;

    v4l2_requestbuffers request = {};
    request.count = 4;
    request.type = kType;
    request.memory = V4L2_MEMORY_MMAP;
    Control(VIDIOC_REQBUFS, "allocating the camera's buffers", &request);
    for (uint32_t index = 0; index < request.count; ++index) {
      v4l2_exportbuffer exported = {};
      exported.type = kType;
      exported.index = index;
      exported.flags = O_RDONLY | O_CLOEXEC;
      Control(VIDIOC_EXPBUF, "exporting a dma-buf", &exported);
      dma_bufs_.fds.push_back(exported.fd);
      GiveBack(index);
    }
    v4l2_buf_type type = kType;
    Control(VIDIOC_STREAMON, "starting the camera", &type);
  }

  const std::vector<int>& dma_bufs() const { return dma_bufs_.fds; }

  // What the driver says of its frames, in nnmux's terms.
  nnmux::InputFrame frame() const {
    uint32_t matrix = format_.ycbcr_enc;
    if (matrix == V4L2_YCBCR_ENC_DEFAULT) matrix = V4L2_MAP_YCBCR_ENC_DEFAULT(format_.colorspace);
    uint32_t range = format_.quantization;
    if (range == V4L2_QUANTIZATION_DEFAULT) {
      range = V4L2_MAP_QUANTIZATION_DEFAULT(false, format_.colorspace, matrix);
    }
    nnmux::InputFrame frame(Format(), format_.width, format_.height);
    frame.planes[0].stride = format_.bytesperline;
    if (matrix == V4L2_YCBCR_ENC_709) frame.matrix = NNMUX_BT709;
    if (matrix == V4L2_YCBCR_ENC_BT2020) frame.matrix = NNMUX_BT2020;
    if (range == V4L2_QUANTIZATION_FULL_RANGE) frame.range = NNMUX_FULL_RANGE;
    return frame;
  }

  // Waits for a frame, and returns the index of its buffer.
  uint32_t Take() {
    v4l2_buffer buffer = BufferOf(0);
    Control(VIDIOC_DQBUF, "waiting for a frame", &buffer);
    return buffer.index;
  }

  void GiveBack(uint32_t index) {
    v4l2_buffer buffer = BufferOf(index);
    Control(VIDIOC_QBUF, "queueing a buffer", &buffer);
  }

 private:
  static constexpr v4l2_buf_type kType = V4L2_BUF_TYPE_VIDEO_CAPTURE;

  struct OwnedFds {
    OwnedFds() = default;
    OwnedFds(const OwnedFds&) = delete;
    OwnedFds& operator=(const OwnedFds&) = delete;
    ~OwnedFds() {
      for (const int fd : fds) close(fd);
    }

    std::vector<int> fds;
  };

  static v4l2_buffer BufferOf(uint32_t index) {
    v4l2_buffer buffer = {};
    buffer.index = index;
    buffer.type = kType;
    buffer.memory = V4L2_MEMORY_MMAP;
    return buffer;
  }

  nnmux_format Format() const {
    switch (format_.pixelformat) {
      case V4L2_PIX_FMT_YUYV:
        return NNMUX_YUYV;
      case V4L2_PIX_FMT_UYVY:
        return NNMUX_UYVY;
      case V4L2_PIX_FMT_NV12:
        return NNMUX_NV12;
      case V4L2_PIX_FMT_NV21:
        return NNMUX_NV21;
      case V4L2_PIX_FMT_YUV420:
        return NNMUX_I420;
      case V4L2_PIX_FMT_RGB24:
        return NNMUX_RGB;
      case V4L2_PIX_FMT_BGR24:
        return NNMUX_BGR;
      case V4L2_PIX_FMT_GREY:
        return NNMUX_GREY;
      default:
        throw std::runtime_error("the camera chose a pixel format that nnmux does not take");
    }
  }

  void Control(unsigned long request, const char* what, void* argument) const {
    while (ioctl(device_.fds[0], request, argument) != 0) {
      if (errno != EINTR) throw std::system_error(errno, std::generic_category(), what);
    }
  }

  OwnedFds device_;
  OwnedFds dma_bufs_;
  v4l2_pix_format format_ = {};
};
