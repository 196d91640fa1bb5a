name: saga
batch_size: 1
