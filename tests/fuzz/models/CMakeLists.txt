# What the ONNX and TFLite targets share.
find_library(FLATBUFFERS_LIBRARY flatbuffers REQUIRED)
add_library(nnmux_fuzz_models STATIC
  formats.cc load_and_run.cc made_up.cc onnx_mutator.cc onnx_mutator_attributes.cc
  onnx_mutator_tensors.cc onnx_seeds.cc onnx_writer.cc sketch.cc
  tflite_mutator.cc tflite_seeds.cc tflite_writer.cc)
target_link_libraries(nnmux_fuzz_models PUBLIC nnmux_import nnmux_test_support ${FLATBUFFERS_LIBRARY})
set_source_files_properties(tflite_writer.cc PROPERTIES COMPILE_DEFINITIONS
                            NNMUX_TFLITE_SCHEMA="${PROJECT_SOURCE_DIR}/graph/import/tflite.fbs")

add_executable(fuzz_models_test findings_test.cc formats_test.cc)
target_link_libraries(fuzz_models_test PRIVATE nnmux_fuzz_models GTest::gtest_main)
add_test(NAME fuzz_models_test COMMAND fuzz_models_test)
set_tests_properties(fuzz_models_test PROPERTIES TIMEOUT 600)
