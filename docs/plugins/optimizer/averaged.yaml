_target_: averaged.Averaged
memory: 0.5
