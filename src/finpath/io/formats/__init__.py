"""Declarations of the table formats that `finpath.io.tables` recognises."""
