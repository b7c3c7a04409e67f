cmake_minimum_required(VERSION 3.18)
project(pagesnoop VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Sample a program's memory accesses by data address and page size")

include(CheckCCompilerFlag)
include(CheckCSourceCompiles)
include(CheckPIESupported)
include(GNUInstallDirs)

option(PAGESNOOP_ZYDIS "Use Zydis, which the timer source and types need for x86-64 code" ON)
option(PAGESNOOP_TESTS "Build the workloads, and the unit tests if cmocka is installed" ON)
option(PAGESNOOP_WERROR "Treat warnings as errors" OFF)
option(PAGESNOOP_LTO "Optimise across files, where gcc builds" ON)
option(PAGESNOOP_STATIC "Link statically; ./dev static also builds Zydis for that" OFF)
set(PAGESNOOP_SANITIZE "" CACHE STRING "address (with UBSan and the fuzzers; needs clang) or thread")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
check_pie_supported()

# --- Compiler settings ---

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-std=gnu17 -Wall -Wextra -Wformat=2 -Wno-format-nonliteral -Wshadow -Wundef
                    -Wvla -Wpointer-arith -Wstrict-prototypes -Wmissing-prototypes
                    -Wold-style-definition -Wimplicit-fallthrough
                    $<$<C_COMPILER_ID:GNU>:-Wduplicated-cond> $<$<C_COMPILER_ID:GNU>:-Wlogical-op>
                    $<$<BOOL:${PAGESNOOP_WERROR}>:-Werror>)

# Everything but the workloads takes these, through the library.
add_library(safety INTERFACE)
target_link_options(safety INTERFACE LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)
# musl gives a thread only 128K of stack otherwise.
target_link_options(safety INTERFACE LINKER:-z,stack-size=8388608)
foreach(flag -fstack-protector-strong -fstack-clash-protection -fcf-protection
             -mbranch-protection=standard)
    string(MAKE_C_IDENTIFIER "HAVE${flag}" supported)
    check_c_compiler_flag("-Werror ${flag}" ${supported})
    if(${supported})
        target_compile_options(safety INTERFACE ${flag})
    endif()
endforeach()
if(PAGESNOOP_SANITIZE STREQUAL address)
    target_compile_options(safety INTERFACE -fsanitize=address,undefined,fuzzer-no-link
                           -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
    target_link_options(safety INTERFACE -fsanitize=address,undefined)
elseif(PAGESNOOP_SANITIZE STREQUAL thread)
    target_compile_options(safety INTERFACE -fsanitize=thread -O0 -g1)
    target_link_options(safety INTERFACE -fsanitize=thread)
else()
    # A distribution's own level stands, whether it is in its flags or built into its compiler.
    string(TOUPPER ${CMAKE_BUILD_TYPE} type)
    set(CMAKE_REQUIRED_FLAGS ${CMAKE_C_FLAGS_${type}})
    unset(LACKS_FORTIFY CACHE)
    check_c_source_compiles("#if defined _FORTIFY_SOURCE || !defined __OPTIMIZE__
                             #error
                             #endif
                             int main(void) { return 0; }" LACKS_FORTIFY)
    if(LACKS_FORTIFY AND NOT "${CMAKE_C_FLAGS} ${CMAKE_REQUIRED_FLAGS}" MATCHES _FORTIFY_SOURCE)
        target_compile_definitions(safety INTERFACE _FORTIFY_SOURCE=2)
    endif()
    unset(CMAKE_REQUIRED_FLAGS)
endif()

# --- The library and the program ---

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/main\\.c$")
if(PAGESNOOP_ZYDIS AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
    set(PAGESNOOP_HAVE_ZYDIS ON)
else()
    list(FILTER sources EXCLUDE REGEX "/src/[a-z]+/x86/")
endif()

add_library(core STATIC ${sources})
target_include_directories(core PUBLIC include src)
target_compile_definitions(core PUBLIC PAGESNOOP_VERSION="${PROJECT_VERSION}"
                           $<$<BOOL:${PAGESNOOP_HAVE_ZYDIS}>:PAGESNOOP_HAVE_ZYDIS>)

set_source_files_properties(src/symbols/debuginfod.c PROPERTIES COMPILE_DEFINITIONS
                            PAGESNOOP_STATIC=$<BOOL:${PAGESNOOP_STATIC}>)
if(PAGESNOOP_STATIC)
    set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
    set(PKG_CONFIG_ARGN --static)
    set(CMAKE_C_LINK_OPTIONS_PIE "") # its -pie would undo -static-pie
    target_link_options(core INTERFACE -static-pie LINKER:--gc-sections)
endif()

# page.c embeds its assets with `.incbin`, which neither the compiler's dependency scan nor ccache
# sees. So their hash is part of its command line.
file(GLOB assets CONFIGURE_DEPENDS src/output/html/*.html src/output/html/*.css src/output/html/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
foreach(asset ${assets})
    file(SHA1 ${asset} hash)
    string(SHA1 assets_hash "${assets_hash}${hash}")
endforeach()
set_property(SOURCE src/output/html/page.c APPEND PROPERTY COMPILE_DEFINITIONS ASSETS=${assets_hash})

# A cross build takes its libraries from its sysroot, and never from this machine.
if(CMAKE_SYSROOT AND NOT DEFINED ENV{PKG_CONFIG_LIBDIR})
    set(folders lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib share)
    list(TRANSFORM folders REPLACE ".+" "${CMAKE_SYSROOT}/usr/\\0/pkgconfig")
    string(JOIN : folders ${folders})
    set(ENV{PKG_CONFIG_LIBDIR} ${folders})
    set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
endif()

function(stop_for_lack what package)
    message(FATAL_ERROR "${what} is missing. On Debian and Ubuntu:\n"
                        "  apt-get install ${package}\n${ARGN}")
endfunction()

function(require_module module package)
    pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
    if(NOT ${module}_FOUND)
        stop_for_lack(${module} ${package})
    endif()
    target_link_libraries(core PUBLIC PkgConfig::${module})
endfunction()

# For the libraries that come without a file for pkg-config.
function(require_library library header package)
    find_path(${library}_INCLUDE_DIR ${header})
    find_library(${library}_LIBRARY ${library})
    if(NOT ${library}_INCLUDE_DIR OR NOT ${library}_LIBRARY)
        stop_for_lack("lib${library} or ${header}" ${package} ${ARGN})
    endif()
    target_include_directories(core SYSTEM PUBLIC ${${library}_INCLUDE_DIR})
    target_link_libraries(core PUBLIC ${${library}_LIBRARY})
endfunction()

find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
    stop_for_lack(pkg-config pkg-config)
endif()
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC safety Threads::Threads m ${CMAKE_DL_LIBS})
require_module(libdw libdw-dev)
require_module(libelf libelf-dev)
require_module(libdeflate libdeflate-dev)
require_module(libzstd libzstd-dev)
require_module(liblzma liblzma-dev)
require_module(ncursesw libncurses-dev)
target_compile_definitions(core PUBLIC NCURSES_WIDECHAR=1)
require_library(iberty libiberty/demangle.h libiberty-dev)
if(PAGESNOOP_HAVE_ZYDIS)
    require_library(Zydis Zydis/Zydis.h libzydis-dev
                    "Or pass -DPAGESNOOP_ZYDIS=OFF to build without the timer source.")
endif()

# Some C libraries leave this out.
find_library(argp_LIBRARY argp)
if(argp_LIBRARY)
    target_link_libraries(core PUBLIC ${argp_LIBRARY})
endif()

add_executable(pagesnoop src/cli/main.c)
target_link_libraries(pagesnoop PRIVATE core)

# A sample passes through many small functions in many files, which only the linker can inline.
# The objects keep their plain code too, so that the tests link quickly.
check_c_compiler_flag("-Werror -flto=auto -ffat-lto-objects" HAVE_FAT_LTO)
if(PAGESNOOP_LTO AND HAVE_FAT_LTO AND CMAKE_C_COMPILER_ID STREQUAL GNU
   AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    target_compile_options(core PRIVATE -flto=auto -ffat-lto-objects)
    set_source_files_properties(src/output/html/page.c PROPERTIES COMPILE_OPTIONS -fno-lto)
    target_link_options(pagesnoop PRIVATE -flto=auto)
    set(TEST_LINK_OPTIONS -fno-lto)
    # Left alone, gcc copies a sample with `rep movsq`, which starts slowly.
    check_c_compiler_flag(-mstringop-strategy=libcall HAVE_STRINGOP_STRATEGY)
    if(HAVE_STRINGOP_STRATEGY)
        target_compile_options(core PRIVATE -mstringop-strategy=libcall)
    endif()
endif()

if(PAGESNOOP_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

# --- Installation ---

install(TARGETS pagesnoop)
foreach(section 1 5 7)
    install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section}
            FILES_MATCHING PATTERN *.${section})
endforeach()
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES systemd/pagesnoop-watch@.service DESTINATION lib/systemd/system)

# Below /usr, Debian's zsh looks in vendor-completions instead: ./dev package sets that.
set(PAGESNOOP_ZSH_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
    CACHE STRING "Where the zsh completion goes, below the prefix")
install(FILES completions/_pagesnoop DESTINATION ${PAGESNOOP_ZSH_DIR})
install(FILES completions/pagesnoop.bash RENAME pagesnoop
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completions/pagesnoop.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "pagesnoop maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
    "pagesnoop shows which memory a running program spends its accesses on, what
size of page backs it, and which ranges are worth moving to huge pages. It uses
AMD IBS or Intel PEBS where they exist, and decodes timer samples elsewhere.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
include(CPack)
