name: fista
restart: true
