# Sources that the build writes: the version, and the dashboard's files.
set(generated ${PROJECT_BINARY_DIR}/generated)

file(CONFIGURE OUTPUT ${generated}/version.cpp CONTENT [[
#include "base/version.h"
std::string_view stockade::base::version() { return "@PROJECT_VERSION@"; }
]] @ONLY)
target_sources(base PRIVATE ${generated}/version.cpp)

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
file(GLOB assets CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
list(APPEND assets ${CHART_JS})
set(content_type.html "text/html; charset=utf-8")
set(content_type.css "text/css; charset=utf-8")
set(content_type.js "text/javascript; charset=utf-8")
set(content_type.svg "image/svg+xml")

foreach(asset IN LISTS assets)
  cmake_path(GET asset FILENAME name)
  cmake_path(GET asset EXTENSION LAST_ONLY extension)
  string(MAKE_C_IDENTIFIER "stockade_asset_${name}" symbol)
  string(REPLACE "index.html" "" path "/${name}")
  string(CONFIGURE [[
extern "C" const char @symbol@[], @symbol@_end[];
asm(R"(.pushsection .rodata
@symbol@: .incbin "@asset@"
@symbol@_end: .popsection)");
]] definition @ONLY)
  string(APPEND asset_definitions "${definition}")
  string(APPEND asset_lookups
         "  if (path == \"${path}\") return Asset{\"${content_type${extension}}\", {${symbol}, ${symbol}_end}};\n")
endforeach()

file(CONFIGURE OUTPUT ${generated}/assets.cpp CONTENT [[
#include "service/admin/assets.h"
@asset_definitions@
std::optional<stockade::service::Asset> stockade::service::find_asset(std::string_view path) {
@asset_lookups@  return std::nullopt;
}
]] @ONLY)
# Link-time optimisation does not see symbols that are defined in assembly.
set_source_files_properties(${generated}/assets.cpp PROPERTIES OBJECT_DEPENDS "${assets}" COMPILE_OPTIONS -fno-lto)
target_sources(service PRIVATE ${generated}/assets.cpp)
