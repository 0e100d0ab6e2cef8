"""Numbers only: randomness, the belief step, the round kernel, closed forms and spectra."""
