"""The time of every feature through every interface, beside the kernel or the peer under it.

python -m benchmarks.interfaces --data FOLDER [PART ...]

Each module here has a tuple `PARTS` of functions. A part takes the folder of data sets and the
aims, and prints one or more tables of `Costs`.
"""
