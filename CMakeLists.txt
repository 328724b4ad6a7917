cmake_minimum_required(VERSION 3.18)
project(ringside VERSION 0.1.0 LANGUAGES C)

set(RINGSIDE_SANITIZE "" CACHE STRING "A value for -fsanitize=")
option(RINGSIDE_WERROR "Treat warnings as errors" OFF)
option(RINGSIDE_LTO "Optimise across files, where the compiler can" ON)
option(RINGSIDE_TESTS "Build the unit tests" OFF)
option(RINGSIDE_COVERAGE "Count the lines that run, for gcov" OFF)
option(RINGSIDE_FUZZ "Build the fuzzers too, with clang" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 RINGSIDE_VERSION="${PROJECT_VERSION}")
add_compile_options(
    -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
    -Wno-sign-conversion -Wno-missing-field-initializers -Wno-format-nonliteral
    -fstack-protector-strong "-iquote${PROJECT_SOURCE_DIR}/src")
include_directories(include)
if(RINGSIDE_WERROR)
    add_compile_options(-Werror)
endif()
if(RINGSIDE_SANITIZE)
    add_compile_options(-fsanitize=${RINGSIDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
    add_link_options(-fsanitize=${RINGSIDE_SANITIZE})
elseif(RINGSIDE_COVERAGE)
    add_compile_options(--coverage -fprofile-update=atomic -Og)
    add_link_options(--coverage)
elseif(RINGSIDE_LTO AND NOT RINGSIDE_WERROR)
    # A sample passes through five files on its way to being counted.
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libzstd zlib libdeflate liblzma libtraceevent libmd
    libprotobuf-c)
# Only its libraries: its flags would set feature macros for every file.
pkg_check_modules(CURSES REQUIRED ncursesw)
# Only its header: it is loaded when arm64 code is to be shown.
pkg_check_modules(CAPSTONE REQUIRED capstone)
find_path(CAPSTONE_HEADERS capstone.h HINTS ${CAPSTONE_INCLUDE_DIRS} PATH_SUFFIXES capstone REQUIRED)
set_source_files_properties(src/arch/arm64/disassemble.c PROPERTIES COMPILE_OPTIONS -isystem${CAPSTONE_HEADERS})
find_library(IBERTY iberty REQUIRED)
# Debian gives libiberty's headers a folder of their own. Fedora and Alpine have them with those of binutils.
find_path(IBERTY_INCLUDE demangle.h PATH_SUFFIXES libiberty REQUIRED)
find_library(PFM pfm REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

# The program takes only the part of src/lib/trace that reads from outside, so it has no trace of its own.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(REMOVE_ITEM core_sources ${cli_sources})
if(RINGSIDE_SANITIZE)
    # A sanitizer has its own malloc(), and stops the program when that fails.
    list(FILTER cli_sources EXCLUDE REGEX "/allocator\\.c$")
endif()
# The compiler makes up calls to malloc() after link-time optimisation has chosen what to keep.
set_source_files_properties(src/cli/allocator.c PROPERTIES COMPILE_OPTIONS -fno-lto)
list(FILTER core_sources EXCLUDE REGEX "/src/lib/trace/[^/]*$|/src/arch/x86/(instructions|follow)\\.c$")
list(APPEND core_sources src/lib/trace/layout.c src/lib/trace/page.c src/lib/trace/ticks.c)

file(GLOB page_files CONFIGURE_DEPENDS src/view/web/page/*)
add_custom_command(OUTPUT embedded.c DEPENDS ${page_files} cmake/embed.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/src/view/web/page -DOUTPUT=embedded.c
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

set(pprof_folder ${PROJECT_SOURCE_DIR}/src/input/pprof)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT generated/pprof.pb-c.c generated/pprof.pb-c.h DEPENDS ${pprof_folder}/pprof.proto VERBATIM
    COMMAND ${PROTOC_C} --proto_path=${pprof_folder} --c_out=generated pprof.proto)
file(GLOB pprof_sources CONFIGURE_DEPENDS ${pprof_folder}/*.c)
set_source_files_properties(${pprof_sources} PROPERTIES COMPILE_OPTIONS -isystem${PROJECT_BINARY_DIR}/generated)
set_source_files_properties(generated/pprof.pb-c.c PROPERTIES COMPILE_OPTIONS -w)

add_library(core OBJECT ${core_sources} embedded.c generated/pprof.pb-c.c)
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES ${CURSES_LINK_LIBRARIES} ${IBERTY} ${PFM} Threads::Threads m rt ${CMAKE_DL_LIBS})
target_include_directories(core SYSTEM PUBLIC ${IBERTY_INCLUDE})

# Elsewhere than on x86, Zydis is only for annotating x86 code and making profiles for it. Encoder.h came with version 4.
find_library(ZYDIS Zydis)
find_path(ZYDIS_INCLUDE Zydis/Encoder.h)
if(ZYDIS AND ZYDIS_INCLUDE)
    target_sources(core PRIVATE src/arch/x86/instructions.c src/arch/x86/follow.c)
    target_link_libraries(core PUBLIC ${ZYDIS})
    target_include_directories(core SYSTEM PUBLIC ${ZYDIS_INCLUDE})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|i.86")
    message(FATAL_ERROR "On x86, the build needs Zydis 4. See docs/installing.md.")
else()
    message(WARNING "Without Zydis 4, annotate and profgen will refuse x86 code.")
    set_source_files_properties(src/arch/x86/x86.c PROPERTIES COMPILE_DEFINITIONS WITHOUT_ZYDIS)
endif()

add_executable(ringside ${cli_sources})
target_link_libraries(ringside PRIVATE core)

include(cmake/library.cmake)
include(cmake/package.cmake)

if(RINGSIDE_TESTS)
    enable_testing()
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*_test.c)
    add_library(test_support OBJECT tests/support.c)
    target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA)
    target_include_directories(test_support PUBLIC tests)
    set(tested core)
    if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL GNU)
        # Otherwise each test's link would optimise and compile all that it calls anew.
        add_custom_command(OUTPUT core.o DEPENDS core $<TARGET_OBJECTS:core> COMMAND_EXPAND_LISTS VERBATIM
            COMMAND ${CMAKE_C_COMPILER} -r -g -flto=auto -flinker-output=nolto-rel -o core.o $<TARGET_OBJECTS:core>)
        add_library(compiled_core STATIC core.o)
        set_target_properties(compiled_core PROPERTIES LINKER_LANGUAGE C)
        target_link_libraries(compiled_core PUBLIC core)
        set(tested compiled_core)
    endif()
    foreach(source ${test_sources})
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
        target_link_libraries(${name} PRIVATE ${tested} test_support static)
        add_test(NAME ${name} COMMAND ${name})
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120)
    endforeach()
    if(RINGSIDE_FUZZ)
        include(cmake/fuzz.cmake)
    endif()
endif()
