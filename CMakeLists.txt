cmake_minimum_required(VERSION 3.18...4.1)
project(pylsaspk LANGUAGES CXX)

option(PYLSASPK_WERROR "Treat compiler warnings as errors" OFF)
option(PYLSASPK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(PYLSASPK_BINDINGS "Build the Python extension, not only the kernels" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could inline code built for one instruction set into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

include_directories(csrc)
add_compile_options(-Wall -Wextra -fno-math-errno)
if(PYLSASPK_WERROR)
  add_compile_options(-Werror)
endif()
if(PYLSASPK_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
file(GLOB simd_sources CONFIGURE_DEPENDS csrc/*/*.simd.cpp)
file(GLOB plain_sources CONFIGURE_DEPENDS csrc/*/*.cpp)
list(REMOVE_ITEM plain_sources ${binding_sources} ${simd_sources})

# By default GCC duplicates each DTW sweep for every rare branch, which only adds compile time, and
# keeps multi-vector cells in memory instead of registers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE csrc/dtw/dtw.simd.cpp PROPERTY COMPILE_OPTIONS
    -fno-split-loops -fno-unswitch-loops -fno-split-paths
    --param=sra-max-scalarization-size-Ospeed=4096)
endif()

add_library(kernels STATIC ${plain_sources})

# Compiles every *.simd.cpp for one instruction set; csrc/simd/target.hpp picks one at run time.
function(add_simd_target name)
  if(simd_sources)
    add_library(kernels_${name} OBJECT ${simd_sources})
    target_compile_definitions(kernels_${name} PRIVATE PYLSASPK_TARGET=${name})
    target_compile_options(kernels_${name} PRIVATE ${ARGN})
    target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
  endif()
endfunction()

add_simd_target(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PYLSASPK_X86_64)
if(PYLSASPK_X86_64)
  add_simd_target(avx2 -mavx2 -mfma)
  add_simd_target(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()

if(PYLSASPK_BINDINGS)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS ${binding_sources})
  # A unity build parses pybind11 once instead of once per file, which halves the build time.
  set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(_native PRIVATE kernels)
  install(TARGETS _native DESTINATION pylsaspk/kernels)
endif()
