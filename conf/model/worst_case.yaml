name: worst_case
dimension: 101
