"""The figures of a sweep, one kind a file. Each draws on axes that it is given, and gives its legend."""
