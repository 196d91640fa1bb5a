name: huber
delta: auto # 1.345 robust standard deviations of the residuals
l1: null
lower: null
upper: null
