name: adaline
