# Your own file in LIBSVM's format: on each line a label, then index:value for each value that is not zero.
name: libsvm
path: null
test_path: null # a second file, to test on
