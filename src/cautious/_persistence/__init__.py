"""The file format of saved models, which docs/saving.md describes. It knows no model."""
