_target_: counts.counts
rows: 300
