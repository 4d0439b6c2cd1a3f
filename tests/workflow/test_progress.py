from finpath.commands.progress import ProgressBar
from finpath.jobs.plan import JobKey
from finpath.jobs.status import RUNNING_SUFFIX


def test_progress_is_weighted_by_estimated_time_and_reported_fraction(tmp_path):
    short_job = JobKey("coa", "a", "coa")
    long_job = JobKey("track", "a", "acpf")
    progress_bar = ProgressBar({short_job: 10, long_job: 90})
    progress_bar.start_job(1, short_job, tmp_path / "coa.log")
    progress_bar.finish_job(1)
    assert progress_bar.format_line().startswith(" 10%")
    assert "left" in progress_bar.format_line()

    log = tmp_path / "track.log"
    progress_bar.start_job(2, long_job, log)
    log.with_suffix(RUNNING_SUFFIX).write_text("0.5")
    assert progress_bar.format_line().startswith(" 55%")


def test_progress_excludes_jobs_that_are_up_to_date(tmp_path):
    progress_bar = ProgressBar({JobKey("track", animal, "acpf"): 10 for animal in "abcdefgh"})
    progress_bar.start_job(1, JobKey("track", "a", "acpf"), tmp_path / "track.log")
    progress_bar.finish_job(1)
    progress_bar.remaining_job_count = 1
    assert progress_bar.format_line().startswith(" 50%")
