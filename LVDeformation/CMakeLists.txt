lvmotion_build_folder(LVDeformation WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LVDeformation.py)
endif()
