from study_files import open_water, study_files  # noqa: F401
