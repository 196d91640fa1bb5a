# Your own file.
name: table
path: null
test_path: null # a second file, to test on
standardize: true
target: null # the last column
features: null # all other usable columns
# Worked out from the file unless set:
separator: null
decimal: null
header: null
encoding: null
sheet: null
skip_rows: null
skip_footer: null
