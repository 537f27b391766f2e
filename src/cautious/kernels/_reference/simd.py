"""NumPy picks its own instruction set, so this backend has none to switch."""


def use_simd(enabled: bool) -> None:
    """Use the best instruction set that the processor has, or scalar code."""


def simd_name() -> str:
    """The instruction set in use."""
    return "off"
