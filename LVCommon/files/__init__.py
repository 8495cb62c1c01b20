"""Reading and writing files, the report and the command-line shell."""
