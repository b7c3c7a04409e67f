# Sets VARIABLE to the files that match PATTERN, less those named *x86_* if the decoder is left out.
function(find_sources variable pattern)
    file(GLOB files CONFIGURE_DEPENDS ${pattern})
    if(NOT PAGESNOOP_HAVE_ZYDIS)
        list(FILTER files EXCLUDE REGEX "x86_[^/]*$")
    endif()
    set(${variable} ${files} PARENT_SCOPE)
endfunction()

# Builds SOURCE as the target PREFIXNAME, into the file build/tests/FOLDER/NAME. Sets `target`.
function(add_program folder prefix source)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${prefix}${name} ${source})
    set_target_properties(${prefix}${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    target_link_libraries(${prefix}${name} PRIVATE ${ARGN})
    set(target ${prefix}${name} PARENT_SCOPE)
endfunction()

include_directories(.)
add_link_options(${TEST_LINK_OPTIONS})
add_compile_definitions(FIXTURES_DIR="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                        SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared"
                        WORKLOADS_DIR="${CMAKE_CURRENT_BINARY_DIR}/workloads")

# Workloads have known answers, so every build type compiles them alike and none sanitizes them.
add_custom_target(workloads)
find_sources(files workloads/*.c)
foreach(source ${files})
    add_program(workloads workload_ ${source} Threads::Threads m ${CMAKE_DL_LIBS})
    target_compile_options(${target} PRIVATE -O2 -g -UNDEBUG
                           $<$<BOOL:${HAVE_mbranch_protection_standard}>:-mbranch-protection=standard>)
    add_dependencies(workloads ${target})
endforeach()

# QEMU loads this plugin, and supplies the symbols that it lacks, but none that it has.
file(GLOB files CONFIGURE_DEPENDS pmu/model/*.c)
add_library(pmu_model MODULE EXCLUDE_FROM_ALL ${files})
target_compile_options(pmu_model PRIVATE -O2 -fno-semantic-interposition -Wno-unused-parameter
                       $<$<C_COMPILER_ID:GNU>:-flto>)
target_link_options(pmu_model PRIVATE LINKER:-Bsymbolic $<$<C_COMPILER_ID:GNU>:-flto>)

find_sources(files bench/*.c)
foreach(source ${files})
    add_program(bench bench_ ${source} core)
endforeach()

# `ctest` runs the quick live tests, and `ctest -C accuracy` the others too.
find_program(BATS bats)
find_sources(files live/*.bats)
foreach(source ${files})
    if(NOT BATS OR CMAKE_CROSSCOMPILING)
        message(STATUS "Not adding the live tests: they need bats, and a build for this machine")
        break()
    endif()
    get_filename_component(name ${source} NAME_WE)
    set(run ${BATS} --tap --print-output-on-failure --filter-tags)
    add_test(NAME live/${name} COMMAND ${run} !accuracy ${source})
    add_test(NAME accuracy/${name} COMMAND ${run} accuracy ${source} CONFIGURATIONS accuracy)
    set_tests_properties(live/${name} accuracy/${name} PROPERTIES
                         ENVIRONMENT PAGESNOOP_BUILD=${PROJECT_BINARY_DIR}
                         SKIP_REGULAR_EXPRESSION "^1\\.\\.0")
    set_tests_properties(accuracy/${name} PROPERTIES RUN_SERIAL ON)
endforeach()

pkg_check_modules(cmocka QUIET IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
    message(STATUS "Not building the unit tests: cmocka is missing (package libcmocka-dev)")
    return()
endif()

find_sources(files support/*.c)
add_library(support STATIC ${files})
target_link_libraries(support PUBLIC core PkgConfig::cmocka)

find_sources(files unit/test_*.c)
foreach(source ${files})
    add_program(unit "" ${source} support)
    # cmocka hands every test a state that few need.
    target_compile_options(${target} PRIVATE -Wno-unused-parameter)
    add_test(NAME ${target} COMMAND ${target})
endforeach()
if(TARGET test_x86_stepping)
    target_link_libraries(test_x86_stepping PRIVATE z)
endif()

# Without libFuzzer the harnesses are still compiled, so that they keep up with the library.
add_custom_target(fuzzers)
find_sources(files fuzz/fuzz_*.c)
foreach(source ${files})
    if(PAGESNOOP_SANITIZE STREQUAL address)
        add_program(fuzz "" ${source} support -fsanitize=fuzzer)
    else()
        get_filename_component(target ${source} NAME_WE)
        add_library(${target} OBJECT ${source})
        target_link_libraries(${target} PRIVATE support)
    endif()
    target_compile_options(${target} PRIVATE -Wno-missing-prototypes)
    add_dependencies(fuzzers ${target})
endforeach()
