_target_: hydra_plugins.gdsweep_sweeper.BatchSweeper
params: {}
