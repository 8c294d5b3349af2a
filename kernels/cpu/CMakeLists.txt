# The kernels' objects lie in a folder of their own, which pip's next build keeps although it clears the top one.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "bindings.cpp$")

# The kernels spell out their own vectors and unrolling, and -O3 only doubles their build time. This file does not.
if(NOT WARP_SANITIZE)
  set_source_files_properties(transfer.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
endif()

# The same sources once for each instruction set. Without contraction into FMA, all of them give the same bits.
function(add_instruction_set name vector_bytes)
  if(NOT name IN_LIST WARP_INSTRUCTION_SETS)
    return()
  endif()
  target_compile_definitions(_native PRIVATE WARP_WITH_${name})
  add_library(${name} OBJECT ${kernel_sources})
  target_compile_definitions(${name} PRIVATE WARP_TARGET=${name} WARP_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN} ${warnings} ${sanitizers} $<IF:$<BOOL:${WARP_SANITIZE}>,-O1,-O2>
                         -ffp-contract=off -fno-math-errno -fno-trapping-math)
  target_precompile_headers(${name} PRIVATE lanes.h <memory>)  # reading these takes most of a short file's time
  target_link_libraries(_native PRIVATE ${name})
endfunction()

add_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avx512 64 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()
