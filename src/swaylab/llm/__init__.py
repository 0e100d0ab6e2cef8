"""Language models: providers as data, back ends, and the gate through which calls pass."""
