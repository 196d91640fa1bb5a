name: saddle
