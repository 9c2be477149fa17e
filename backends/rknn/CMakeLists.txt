nnmux_sanitize_foreign_calls()

# Nothing of Rockchip's is needed to build: librknnrt.so is opened at run time.
nnmux_library(nnmux_rknn DIRS . USES nnmux_vendor)
target_compile_options(nnmux_rknn PRIVATE -O1)

# The runtime reads the chip's name from the device tree. Custom operators may use the GPU.
nnmux_module(rknn SOURCES module/entry.cc USES nnmux_rknn
  NEEDS /dev/rknpu /sys/bus/platform/drivers/RKNPU/*.npu
  HINT "it needs a Rockchip NPU, the rknpu driver of Rockchip's kernel, and librknnrt.so"
  PATHS /proc/device-tree /sys/firmware/devicetree /sys/module/rknpu /sys/bus/platform
        /sys/class/drm /sys/dev/char /sys/devices/platform /etc/OpenCL
  DEVICES /dev/rknpu /dev/dri/renderD* /dev/dri/by-path/*npu-card /dev/dma_heap/* /dev/mali*)
target_compile_options(nnmux_module_rknn PRIVATE -O1)
