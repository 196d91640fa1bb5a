name: gd
