lvmotion_build_folder(LVAngioModel WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LVAngioModel.py)
endif()
