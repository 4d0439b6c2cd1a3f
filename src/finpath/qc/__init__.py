"""Quality control: decide which input records can be used, and log those that cannot."""
