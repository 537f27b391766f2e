"""Adapters to other libraries. Each needs its library, which an extra of the same name installs."""
