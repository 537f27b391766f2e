"""Build pipeline.pyx, with the C of cautious compiled into it."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

import cautious

pipeline = Extension(
    "pipeline",
    ["pipeline.pyx", *cautious.get_sources()],
    include_dirs=[cautious.get_include()],
    extra_compile_args=["/std:c11"] if os.name == "nt" else ["-O3", "-g0", "-fvisibility=hidden"],
)
setup(ext_modules=cythonize(pipeline, include_path=[cautious.get_include()]))
