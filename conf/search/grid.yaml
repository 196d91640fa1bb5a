# Every combination. An interval gives this many points.
name: grid
points: 10
