name: svrg
batch_size: 1
