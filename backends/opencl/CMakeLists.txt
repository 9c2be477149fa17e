# Only the headers are needed to build: the library is opened at run time.
add_subdirectory(${PROJECT_SOURCE_DIR}/kernels/opencl kernels)
nnmux_library(nnmux_opencl DIRS . USES nnmux_opencl_kernels nnmux_backends ${CMAKE_DL_LIBS})

# What a module that uses OpenCL gives nnmux_module(). PoCL would otherwise compile a kernel again,
# inside a run, for each size of work-group.
set(NNMUX_OPENCL_SANDBOX
  PATHS /etc/OpenCL /opt/intel /opt/rocm* /sys/bus/pci /sys/class/drm /sys/class/kgsl
        /sys/class/misc /sys/dev/char /sys/devices /sys/module/nvidia* /proc/devices
        /proc/driver/nvidia /proc/modules
  DEVICES /dev/dri/renderD* /dev/mali* /dev/kgsl* /dev/dma_heap/* /dev/nvidia* /dev/kfd
  ENVIRONMENT POCL_WORK_GROUP_SPECIALIZATION=0)
set(NNMUX_OPENCL_SANDBOX ${NNMUX_OPENCL_SANDBOX} PARENT_SCOPE)

nnmux_module(opencl SOURCES module/entry.cc USES nnmux_opencl ${NNMUX_OPENCL_SANDBOX}
  NEEDS /etc/OpenCL/vendors/*.icd /dev/mali* /dev/kgsl*
  HINT "install your GPU's OpenCL driver and ocl-icd-libopencl1")
