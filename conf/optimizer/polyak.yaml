name: polyak
relaxation: 1
