# Models that are broken, or that stand for far more than their size.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stress_models STATIC ${sources})
target_link_libraries(stress_models PUBLIC nnmux_import nnmux_test_support)
target_link_libraries(stress PRIVATE stress_models)
