"""Disable garbage collection on import.

Every script imports this module first, because collections during its other imports would take a fifth of their time.
`runner.run_job` enables garbage collection again.
"""

import gc

gc.disable()
