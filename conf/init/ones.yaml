name: ones
