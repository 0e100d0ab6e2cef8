"""The study file: schema, validation, sweeps and the bundled studies."""
