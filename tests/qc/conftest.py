from study_files import open_water, study_files, two_animals  # noqa: F401
