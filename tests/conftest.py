import os

from finpath.jobs import use_kernel_cache

# Tests and the jobs that they start share compiled kernels.
use_kernel_cache()
# Limit BLAS to one thread, because the test workers already use every core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
