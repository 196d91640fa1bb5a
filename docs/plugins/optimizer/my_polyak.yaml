_target_: my_polyak.Polyak
