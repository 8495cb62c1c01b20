cmake_minimum_required(VERSION 3.20...3.28)

project(LVMotion)

# The repository's address is kept here alone. The Extensions Index reads these lines as text, so they use no variables.
set(EXTENSION_HOMEPAGE "https://github.com/LVMotion/SlicerLVMotion")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/LVMotion/SlicerLVMotion/main/Resources/LVMotion.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/LVMotion/SlicerLVMotion/main/Resources/Screenshots/deformation-results.png")
set(EXTENSION_CATEGORY "Cardiac")
set(EXTENSION_CONTRIBUTORS "LVMotion developers")
set(EXTENSION_DESCRIPTION "Measures how the heart's left ventricle moves: strain and twist from cine MR or echo, and volume and ejection fraction from one C-arm rotation. For research use. No patent search has been made.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Builds every script and resource under the calling folder. Extra arguments go to Slicer's macro.
macro(lvmotion_build_folder name)
  file(GLOB_RECURSE folder_scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.py)
  file(GLOB_RECURSE folder_resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.css *.npz *.png *LICENSE.txt)
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${folder_scripts} RESOURCES ${folder_resources} ${ARGN})
endmacro()

add_subdirectory(LVCommon)
add_subdirectory(LVDeformation)
add_subdirectory(LVAngioModel)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
