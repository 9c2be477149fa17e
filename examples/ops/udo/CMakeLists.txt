# The result is a folder for `nnmuxd --ops`: the package channels/, and median.so.
include_directories(${PROJECT_SOURCE_DIR}/backends/ops/udo)
set(udo_folder ${NNMUX_PLUGIN_FOLDER}/udo)
configure_file(channels.toml ${udo_folder}/channels.toml COPYONLY)
configure_file(median.toml ${udo_folder}/median.toml COPYONLY)

set(NNMUX_PLUGIN_FOLDER ${udo_folder}/channels)
nnmux_plugin(UdoChannelsReg SOURCES channels_registration.c)
nnmux_plugin(UdoChannelsImplCpu SOURCES l2_normalize_cpu.c USES m)
nnmux_plugin(UdoChannelsImplGpu SOURCES channel_softmax_gpu.c USES -l:libOpenCL.so.1)

set(NNMUX_PLUGIN_FOLDER ${udo_folder})
nnmux_plugin(udo_median SOURCES median_dsp.c USES m)
set_target_properties(udo_median PROPERTIES PREFIX "" OUTPUT_NAME median)

add_custom_target(udo_examples
                  DEPENDS UdoChannelsReg UdoChannelsImplCpu UdoChannelsImplGpu udo_median)
