"""The result of a position algorithm, and the layout of a results directory.

`schema` names the files and their columns, `reader.ResultsReader` reads them and `writer.ResultsWriter` writes them.
`estimate` defines the in-memory result. The other modules each implement one file format or conversion.

Rule files import `schema`, so this module imports nothing.
"""
