_target_: sine.Sine
