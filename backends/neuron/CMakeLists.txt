nnmux_sanitize_foreign_calls()

pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
nnmux_library(nnmux_neuron DIRS . USES nnmux_vendor nnmux_allocators PkgConfig::libcrypto)
# The arithmetic is the driver's.
target_compile_options(nnmux_neuron PRIVATE -O1)

nnmux_module(neuron SOURCES module/entry.cc USES nnmux_neuron
  NEEDS /dev/apusys*
  HINT "it needs a MediaTek SoC with the APU's driver and the Neuron adapter library"
  PATHS /proc/device-tree /sys/devices /sys/firmware/devicetree /sys/kernel/apusys*
  DEVICES /dev/apusys* /dev/dma_heap/* /dev/ion /dev/udmabuf)
