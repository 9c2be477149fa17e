find_package(Protobuf REQUIRED)
find_program(FLATC flatc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(here ${generated}/graph/import)
file(MAKE_DIRECTORY ${here})
add_custom_command(
  OUTPUT ${here}/onnx.pb.cc ${here}/onnx.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} graph/import/onnx.proto
  DEPENDS onnx.proto)
add_custom_command(
  OUTPUT ${here}/tflite_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${here} ${CMAKE_CURRENT_SOURCE_DIR}/tflite.fbs
  DEPENDS tflite.fbs)

# The generated code needs only the lite runtime, but a program must not load both, and gRPC brings
# the full one.
nnmux_library(nnmux_import DIRS . USES nnmux_graph protobuf::libprotobuf)
target_sources(nnmux_import PRIVATE ${here}/onnx.pb.cc ${here}/tflite_generated.h)
target_include_directories(nnmux_import SYSTEM PUBLIC ${generated})
# Importing is not hot, and this compiles sooner.
target_compile_options(nnmux_import PRIVATE -O1)
