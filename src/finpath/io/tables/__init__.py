"""Reading of input tables.

`records.read_records` is the entry point. It runs these stages on each file:

1. `documents`: decompress and decode the file into one document for each table.
2. `format_detection`: find the header row and the matching `Format`.
3. `parser`: split the rows and extract the format's columns as text, into a `RawTable`.
4. `conversion`: convert the text to identifiers, numbers and UTC times, and validate the rows.
5. `auxiliary_tables`: join station, recovery and tag tables onto the main tables.
"""
