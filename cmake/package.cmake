include(GNUInstallDirs)

find_program(GZIP gzip REQUIRED)
set(manual ${PROJECT_BINARY_DIR}/stockade.1.gz)
add_custom_command(OUTPUT ${manual} DEPENDS packaging/stockade.1
                   COMMAND ${GZIP} -9nc ${PROJECT_SOURCE_DIR}/packaging/stockade.1 > ${manual})
target_sources(stockade PRIVATE ${manual})

# Debian's C++ runtime is older than the compiler's. Linking ours statically would put two in one process, as
# Debian's C++ libraries load theirs; they all use this copy instead.
foreach(library libstdc++.so.6 libgcc_s.so.1)
  set(stripped ${PROJECT_BINARY_DIR}/runtime/${library})
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${library} OUTPUT_VARIABLE original
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_custom_command(OUTPUT ${stripped} DEPENDS ${original}
                     COMMAND ${CMAKE_STRIP} --strip-unneeded -o ${stripped} ${original})
  target_sources(stockade PRIVATE ${stripped})
  install(FILES ${stripped} DESTINATION lib/stockade COMPONENT program)
endforeach()
set_target_properties(stockade PROPERTIES INSTALL_RPATH $ORIGIN/../lib/stockade)

install(TARGETS stockade COMPONENT program)
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)
install(FILES README.md CHANGELOG.md packaging/copyright TYPE DOC COMPONENT program)
install(FILES /usr/share/doc/libjs-chart.js/copyright TYPE DOC RENAME copyright.chart.js COMPONENT program)
install(DIRECTORY docs examples TYPE DOC COMPONENT program)

# Only in the .deb, because dpkg knows not to overwrite a configuration that has been edited.
install(FILES packaging/stockade.toml DESTINATION /etc/stockade COMPONENT system EXCLUDE_FROM_ALL)
install(FILES packaging/stockade.service DESTINATION /lib/systemd/system COMPONENT system EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};stockade;program;/;${PROJECT_BINARY_DIR};stockade;system;/")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Stockade project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "protects a database or HTTP service from thundering herds")
set(CPACK_PACKAGE_DESCRIPTION "Stockade collapses, caches and batches reads, holds writes in a durable queue
that speaks the SQS protocol, and keeps the load on each backend within a
budget.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA packaging/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
