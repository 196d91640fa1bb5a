name: beale
