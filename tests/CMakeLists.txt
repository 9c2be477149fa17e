find_package(GTest REQUIRED)

# reference/ holds plain scalar versions of the operators, which share no code with the kernels.
nnmux_library(nnmux_test_support DIRS support reference USES nnmux_backends GTest::gtest)

nnmux_tests(base USES nnmux_base)

nnmux_tests(exec USES nnmux_exec)

nnmux_tests(graph USES nnmux_test_support)

nnmux_tests(kernels USES nnmux_test_support)

nnmux_tests(backends USES nnmux_test_support)
