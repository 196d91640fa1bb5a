_target_: camel.Camel
