nnmux_sanitize_foreign_calls()

# Nothing of Qualcomm's is needed to build: libSNPE.so is opened at run time.
pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
nnmux_library(nnmux_snpe DIRS . USES nnmux_vendor PkgConfig::libcrypto)
target_compile_options(nnmux_snpe PRIVATE -O1)

# SNPE reads the chip's name from /sys/devices/soc0. The DSP's firmware loads its libraries through
# the process that calls it.
nnmux_module(snpe SOURCES module/entry.cc USES nnmux_snpe LOADS_FROM_SCRATCH
  NEEDS /dev/fastrpc-cdsp* /dev/adsprpc-smd /dev/kgsl-3d0
  HINT "it needs a Snapdragon's DSP or GPU, and libSNPE.so of Qualcomm's SDK 2.x"
  PATHS /sys/devices/soc0 /sys/devices/platform /sys/class/kgsl /sys/kernel/fastrpc
        /proc/device-tree /sys/firmware/devicetree /dsp /vendor/dsp /vendor/lib/rfsa /etc/OpenCL
        /system/lib/rfsa /system/vendor/lib/rfsa
  DEVICES /dev/fastrpc-* /dev/adsprpc-smd* /dev/kgsl-3d0 /dev/dma_heap/* /dev/ion)
target_compile_options(nnmux_module_snpe PRIVATE -O1)
