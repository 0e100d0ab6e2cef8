"""One small model interface, its back ends, and the one gate that every call passes."""
