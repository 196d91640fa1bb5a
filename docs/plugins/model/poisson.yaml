_target_: poisson.Poisson
