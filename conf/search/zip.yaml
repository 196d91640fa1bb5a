# The first values of all lists together, then the second values, and so on.
name: zip
points: 10
