# The program, its manual and its completion as `make install` puts them, and the Debian package of it all.
include(GNUInstallDirs)

set(pages ${PROJECT_BINARY_DIR}/man1)
install(TARGETS ringside)
install(CODE "
    file(REMOVE_RECURSE \"${pages}\")
    execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/man/from-help\" \"$<TARGET_FILE:ringside>\" \"${pages}\"
        RESULT_VARIABLE failed)
    if(failed)
        message(FATAL_ERROR \"cannot write the manual pages\")
    endif()")
install(DIRECTORY ${pages} TYPE MAN)
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man3 FILES_MATCHING PATTERN *.3)
install(FILES scripts/ringside.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ringside)
# spark-submit runs only a file whose name ends in .py, so the command is a link to one.
set(fleet ${CMAKE_INSTALL_DATADIR}/ringside/fleet)
file(RELATIVE_PATH fleet_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/ringside/fleet)
file(CREATE_LINK ${fleet_from_bin}/ringside-fleet.py ${PROJECT_BINARY_DIR}/generated/ringside-fleet SYMBOLIC)
install(PROGRAMS fleet/ringside-fleet.py DESTINATION ${fleet})
install(DIRECTORY fleet/ringside_fleet DESTINATION ${fleet} PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/generated/ringside-fleet TYPE BIN)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ringside project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler and flight recorder that reads and writes perf.data")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "ringside records whole stacks from programs built without frame pointers, and
turns them into reports, flame graphs, latency traces and compiler profiles.
It comes with libringside, by which a program traces and samples itself.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdebuginfod1, libc6-dbg, bash-completion, python3")
string(REGEX MATCH "^[0-9]+" capstone_major "${CAPSTONE_VERSION}")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcapstone${capstone_major}")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_STRIP_FILES ON)
# Staging under DESTDIR keeps the staging folder out of the pkg-config file.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
