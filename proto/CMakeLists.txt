nnmux_sanitize_unoptimised()

# gRPC's own CMake files fail in a cross sysroot.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET GLOBAL grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

nnmux_library(nnmux_parsing DIRS . USES PkgConfig::grpc)

# A library of the messages and services in STEM.proto, included as "STEM.grpc.pb.h".
function(nnmux_service_library name stem)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(generated ${stem}.pb.h ${stem}.pb.cc ${stem}.grpc.pb.h ${stem}.grpc.pb.cc)
  list(TRANSFORM generated PREPEND ${out}/)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${PROTOC} -I . --cpp_out=${out}
            --grpc_out=additional_header_includes=proto/bounded_parsing.h:${out}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${stem}.proto
    DEPENDS ${stem}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${name} STATIC ${generated})
  # No hot path runs through this code, and -O2 doubles its compile time.
  target_compile_options(${name} PRIVATE -O1)
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC nnmux_parsing)
endfunction()

nnmux_service_library(nnmux_proto nnmux/v1/nnmux)
nnmux_service_library(nnmux_health_proto grpc/health/v1/health)
nnmux_service_library(nnmux_reflection_proto grpc/reflection/v1alpha/reflection)
nnmux_service_library(nnmux_inference_proto inference/inference)
