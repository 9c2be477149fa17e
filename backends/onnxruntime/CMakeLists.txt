# Only the headers are needed to build. `./run test` puts conda-forge's build in the cache folder.
set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h PATHS ${cache}/nnmux/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
if(NOT ONNXRUNTIME_HEADERS)
  message(STATUS "ONNX Runtime's headers were not found, so its backend is left out")
  return()
endif()

find_library(ONNXRUNTIME_LIBRARY onnxruntime PATHS ${cache}/nnmux/onnxruntime/lib NO_CACHE)
if(ONNXRUNTIME_LIBRARY)
  get_filename_component(library_folder ${ONNXRUNTIME_LIBRARY} DIRECTORY)
endif()

nnmux_module(onnxruntime SOURCES export.cc memory_meter.cc module.cc runtime.cc session.cc
  USES nnmux_import nnmux_backends ${CMAKE_DL_LIBS}
  LIBRARY_PATH ${library_folder}
  HINT "install ONNX Runtime 1.18 or later, and set library_path in [backends.onnxruntime]")
target_include_directories(nnmux_module_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_compile_definitions(nnmux_module_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_compile_options(nnmux_module_onnxruntime PRIVATE -O1)
