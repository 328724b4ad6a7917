# libringside, shared and static, and what `make install` puts in place.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(GLOB trace_sources CONFIGURE_DEPENDS src/lib/trace/*.c)
file(GLOB sampler_sources CONFIGURE_DEPENDS src/lib/sampler/*.c)
list(APPEND sampler_sources src/event/kernel.c src/event/ring.c src/event/sample.c)

# Hidden symbols still clash in an archive. So each half becomes one object, in which they are made local.
foreach(half trace sampler)
    add_library(${half}_objects OBJECT ${${half}_sources})
    set_target_properties(${half}_objects PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)
    target_compile_options(${half}_objects PRIVATE -fno-lto)
    add_custom_command(OUTPUT ${half}.o
        COMMAND ${CMAKE_LINKER} -r -o ${half}.o $<TARGET_OBJECTS:${half}_objects>
        COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${half}.o
        DEPENDS ${half}_objects $<TARGET_OBJECTS:${half}_objects>
        COMMAND_EXPAND_LISTS VERBATIM)
endforeach()

set(version_script ${PROJECT_SOURCE_DIR}/cmake/libringside.map)
add_library(static STATIC trace.o sampler.o)
add_library(shared SHARED $<TARGET_OBJECTS:trace_objects> $<TARGET_OBJECTS:sampler_objects>)
set_target_properties(static shared PROPERTIES
    OUTPUT_NAME ringside LINKER_LANGUAGE C INTERPROCEDURAL_OPTIMIZATION OFF)
set_target_properties(shared PROPERTIES
    EXPORT_NAME ringside VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})
# The trace must outlive a plugin that is unloaded, and a signal handler must not meet the lazy binder.
target_link_options(shared PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete LINKER:-z,now)
target_link_libraries(shared PRIVATE Threads::Threads)
target_link_libraries(static INTERFACE -pthread)
foreach(library static shared)
    target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ringside)
write_basic_package_version_file(ringside-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS shared static EXPORT ringside)
install(DIRECTORY include/ringside TYPE INCLUDE)
install(EXPORT ringside NAMESPACE ringside:: FILE ringside-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/ringside-config-version.cmake DESTINATION ${package_folder})

# The prefix is known only when installing, so that is when the pkg-config file is written.
install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    get_filename_component(libdir \"${CMAKE_INSTALL_LIBDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    get_filename_component(includedir \"${CMAKE_INSTALL_INCLUDEDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    set(version ${PROJECT_VERSION})
    configure_file(\"${PROJECT_SOURCE_DIR}/cmake/ringside.pc.in\" \"${PROJECT_BINARY_DIR}/ringside.pc\" @ONLY)")
install(FILES ${PROJECT_BINARY_DIR}/ringside.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
