"""The optional packages, and the error that says how to install them."""

#: The packages of each extra. An error names these, since `pip install ".[serve]"` works only in a
#: clone, and `pip install "cautious[serve]"` could fetch another project from PyPI.
PACKAGES = {
    "tables": "openpyxl XlsxWriter pyarrow",
    "plots": "matplotlib",
    "river": "river",
    "dask": '"dask[array,dataframe,distributed]"',
    "encoder": "onnxruntime tokenizers huggingface_hub safetensors",
    "serve": "fastapi pydantic uvicorn",
    "teacher": "openai",
    "selftest": "pytest hypothesis pandas networkx",
}


def missing_extra(feature: str, extra: str) -> ImportError:
    """Return the error for a feature whose extra is not installed."""
    return ImportError(f"{feature} needs the extra {extra!r}; run: pip install {PACKAGES[extra]}")
